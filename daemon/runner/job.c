#include "daemon/runner/job.h"

#include <stdlib.h>

/* A longer message is kept, and not copied. */
#define MAX_COPIED_BYTES (64 * KIB)

enum { MAX_BRIEF_COMMANDS = 16 };

bool executor_init(struct executor *executor, struct context *context, struct link *link,
                   struct error *err)
{
	const struct backend *backend = context->backend;

	*executor = (struct executor){
	        context,
	        link,
	        .modules.context = context,
	        .pool = {context, .link = link},
	        .transfer = {context, NULL, &link->window->bytes_moved},
	        .regions.transfer = &executor->transfer,
	        .keep.pool = &executor->pool,
	};
	/* In the window it outlives us, which matters where a fault ends the process. */
	executor->step = backend->import(context, &link->window->step, WINDOW_PAGE, true)
	                         ?: backend->allocate(context, MEMORY_HOST, WINDOW_PAGE, err);
	return executor->step && packs_init(&executor->packs, context, err);
}

/* FNV-1a, a word at a time. */
static void mix(uint64_t *hash, uint64_t word)
{
	*hash = (*hash ^ word) * 0x100000001b3;
}

static void study_commands(struct loaded_plan *loaded)
{
	const struct plan *plan = &loaded->plan;

	for (size_t i = 0; loaded->is_brief && i < plan->n_commands; i++) {
		const struct plan_launch *launch = &plan->commands[i].launch;

		loaded->is_brief = plan->commands[i].kind == COMMAND_LAUNCH;
		if (!loaded->is_brief)
			return;
		mix(&loaded->kind, plan->kernels[launch->kernel].program);
		mix(&loaded->kind, plan->kernels[launch->kernel].entry);
		mix(&loaded->kind, (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2]);
		mix(&loaded->kind,
		    (uint64_t)launch->block[0] * launch->block[1] * launch->block[2]);
		mix(&loaded->kind, launch->shared_bytes);
	}
	loaded->is_brief &= !loaded->has_images;
}

/* Data that is streamed takes our own time. Without gaps, an overrun could reach another job. */
static void study_buffers(struct loaded_plan *loaded, const struct context *context)
{
	const struct plan *plan = &loaded->plan;

	for (size_t i = 0; i < plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &plan->buffers[i];
		bool is_packed = pack_takes(plan, buffer);
		bool is_streamed = buffer->source == SOURCE_INLINE ||
		                   buffer->source == SOURCE_VAR || output_is_inline(buffer->output);

		loaded->is_brief &= !buffer->is_kept && !buffer->is_exported && !buffer->may_grow &&
		                    (is_packed || !is_streamed) &&
		                    (context->sets_apart || !buffer->is_exposed) &&
		                    (!buffer->is_readonly || context->backend->protect ||
		                     !(buffer->is_exposed || buffer->is_written));
		loaded->is_self_contained &=
		        buffer->source != SOURCE_VIEW &&
		        (is_packed || (buffer->is_shared && buffer->output == OUTPUT_NONE));
		loaded->exposes_pack |= is_packed && buffer->is_exposed;
		loaded->works_in_region |= buffer->is_in_place && buffer->source != SOURCE_VIEW;
		loaded->keeps |= buffer->is_kept || buffer->is_exported;
		mix(&loaded->kind, buffer->size);
	}
	/* Behind a job that crashes, it could not be sent again. */
	loaded->is_brief &= !loaded->works_in_region;
}

static bool is_chainable(const struct plan *plan)
{
	if (!plan->link_kernel || plan->n_commands != 1 || plan->n_buffers > plan->n_job_buffers)
		return false;

	const struct plan_launch *launch = &plan->commands->launch;
	size_t n_guarded = 0;
	for (size_t i = 0; i < plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &plan->buffers[i];

		if ((buffer->source == SOURCE_VIEW && !buffer->is_in_place) ||
		    buffer->is_readonly != buffer->is_shared)
			return false;
		n_guarded += plan_guards(plan, i);
	}
	return n_guarded <= MAX_LINK_CHECKS && launch->grid[0] && launch->grid[1] &&
	       launch->grid[2] && !launch->cooperative && !launch->cluster[0];
}

struct loaded_plan *plan_load(const struct executor *executor, struct bytes encoded,
                              struct span body)
{
	struct loaded_plan *loaded = allocate(sizeof(*loaded));

	*loaded = (struct loaded_plan){1, encoded, .kind = 1};
	if (!plan_decode(body, &loaded->plan))
		abort();
	/* That mode has no pack. The tool does the guarding, and guard_block() nothing. */
	if (executor->context->backend->has_exact_buffers)
		loaded->plan.guard = GUARD_ALL;
	loaded->pack_bytes = pack_measure(executor->context, &loaded->plan);
	loaded->is_brief = loaded->plan.n_commands <= MAX_BRIEF_COMMANDS &&
	                   loaded->pack_bytes <= MAIN_PACK_BYTES;
	loaded->is_self_contained = loaded->pack_bytes <= SMALL_PACK_BYTES;
	for (size_t i = 0; i < loaded->plan.n_bindings; i++)
		loaded->has_images |= loaded->plan.bindings[i].extent[0] > 0;
	study_commands(loaded);
	study_buffers(loaded, executor->context);
	loaded->is_chainable =
	        loaded->is_brief && !loaded->is_self_contained && is_chainable(&loaded->plan);
	return loaded;
}

void plan_release(struct loaded_plan *loaded)
{
	if (!loaded || --loaded->n_holders)
		return;
	bytes_free(&loaded->encoded);
	free(loaded);
}

static void apply_values(struct job *job)
{
	const struct plan *plan = job->plan;

	job->data = plan->n_values || plan->n_indices || plan->has_objects
	                    ? arena_copy(&job->arena, plan->data.data, plan->data.size)
	                    : (char *)plan->data.data;
	for (size_t i = 0; i < plan->n_values; i++)
		memcpy(job->data + plan->values[i].offset, &job->run.values[i],
		       dtype_size(plan->values[i].dtype));
}

struct job *job_create(struct executor *executor, struct loaded_plan *loaded, struct span body)
{
	struct arena arena = {0};
	struct job *job = ARENA_NEW(&arena, struct job, 1);

	job->executor = executor;
	job->arena = arena;
	job->loaded = loaded;
	loaded->n_holders++;
	job->plan = &loaded->plan;
	if (body.size > MAX_COPIED_BYTES)
		job->message = channel_keep_message(&executor->link->channel);
	else
		body.data = arena_copy(&job->arena, body.data, body.size);
	if (!plan_run_decode(body, &job->run))
		abort();
	apply_values(job);
	job->kernels = ARENA_NEW(&job->arena, struct loaded_program *, job->plan->n_kernels);
	job->buffers = ARENA_NEW(&job->arena, struct placed_buffer, job->plan->n_buffers);
	job->outcome.ticket = job->run.ticket;
	job->outcome.step = job->outcome.buffer = NOWHERE;
	return job;
}

void job_free(struct job *job)
{
	struct arena arena = job->arena;

	bytes_free(&job->message);
	bytes_free(&job->outputs);
	bytes_free(&job->times);
	bytes_free(&job->passes);
	bytes_free(&job->printed);
	plan_release(job->loaded);
	arena_free(&arena);
}

/* A backend bounds what it gives at once, but a timed step in a loop asks in every round. */
void job_take_printed(struct job *job, bool keeps)
{
	struct context *context = job->executor->context;
	struct bytes dropped = {0};

	if (job->flags & PROGRAM_PRINTS)
		context->backend->take_printed(
		        context,
		        keeps && job->printed.size < MAX_PRINTED_BYTES ? &job->printed : &dropped);
	bytes_free(&dropped);
}

bool job_prepare_kernels(struct job *job, struct error *err)
{
	struct modules *modules = &job->executor->modules;
	const struct plan *plan = job->plan;

	if (!modules_prepare_memory(modules, plan, err))
		return false;
	for (size_t i = 0; i < plan->n_kernels; i++) {
		job->kernels[i] =
		        modules_prepare(modules, plan->kernels[i].program, job->run.ticket, err);
		if (!job->kernels[i])
			return false;
		job->flags |= job->kernels[i]->program.flags;
	}
	return true;
}
