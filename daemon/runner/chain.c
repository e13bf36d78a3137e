#include "daemon/runner/chain.h"

#include <assert.h>

#include "daemon/runner/buffers.h"

static_assert(LINK_THREADS * sizeof(uint64_t) == CHECKED_BYTES &&
                      +LINK_ALIGNMENT == +SLICE_ALIGNMENT,
              "a link checks what guard_fetch() would copy");

/* These two are laid out as kernels/link.cu has them. */
struct evidence {
	uint64_t is_found;
	char zones[MAX_LINK_CHECKS * N_SIDES * CHECKED_BYTES];
};

struct link_values {
	uint64_t addresses[2]; /* of the fence's word, and of the evidence */
	uint64_t fence;
	uint64_t count;
	struct link_check {
		uint64_t address, size, poison;
	} checks[MAX_LINK_CHECKS];
};

bool chain_reserve_evidence(struct context *context, struct memory **evidence)
{
	struct error ignored;

	if (!*evidence && pinned_reserve(context, evidence, sizeof(struct evidence), &ignored))
		((struct evidence *)(*evidence)->host)->is_found = false;
	return *evidence;
}

void chain_add(struct job *job, struct memory *evidence, struct launch_group *group)
{
	enum { FENCE, EVIDENCE, CHECKS };
	static const struct plan_launch shape = {.grid = {1, 1, 1}, .block = {LINK_THREADS, 1, 1}};
	struct context *context = job->executor->context;
	size_t count = job->guard.n_watches;
	struct link_values *values = ARENA_NEW(&job->arena, struct link_values, 1);
	struct plan_binding *bindings = ARENA_NEW(&job->arena, struct plan_binding, CHECKS + count);
	struct slice *slices = ARENA_NEW(&job->arena, struct slice, CHECKS + count);

	slices[FENCE] = context->backend->take_fence(context, &job->fence);
	slices[EVIDENCE] = (struct slice){evidence, 0, evidence->size};
	bindings[EVIDENCE].address = offsetof(struct link_values, addresses[EVIDENCE]);
	values->fence = job->fence;
	values->count = count;
	for (size_t i = 0; i < count; i++) {
		const struct watch *watch = &job->guard.watches[i];

		slices[CHECKS + i] = watch->block->slice;
		bindings[CHECKS + i].address =
		        offsetof(struct link_values, checks) + i * sizeof(struct link_check);
		values->checks[i].size = watch->block->slice.size;
		values->checks[i].poison = (uint64_t)watch->poison << 32 | watch->poison;
	}

	struct launch link = {
	        .module = job->kernels[job->plan->link_kernel]->module,
	        .shape = &shape,
	        .values = values,
	        .bindings = bindings,
	        .n_bindings = CHECKS + count,
	        .slices = slices,
	};
	commands_collect(job, group);
	bytes_append(&group->launches, &link, sizeof(link));
}

void chain_explain_fault(struct job *job, const struct memory *evidence)
{
	const struct evidence *left = evidence->host;

	if (!left->is_found)
		return;
	guard_take_zones(&job->guard, left->zones);
	buffers_check(job, &job->outcome.error);
}
