#include "daemon/runner/pool.h"

#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/ipc/child.h"

enum { BOUND_SHARE = 8, RETRY_INTERVAL_US = 2000 };

/* Pools are given up at once. Idle runners are retired after this, and take longer to go. */
#define INSIST_NS (50 * NS_PER_MS)
#define RETRY_NS (800 * NS_PER_MS)

/* Eight sizes for each power of two, so that similar jobs share blocks and little is wasted.
 * Large blocks are rounded less, since they decide what fits on the device. */
static uint64_t size_class(uint64_t size)
{
	uint64_t step = SLICE_ALIGNMENT;

	while (step * 16 <= size && step < 2 * MIB)
		step *= 2;
	return roundup(MAX(size, 1), step);
}

/* Kept buffers get half of the blocks that are set apart, so that jobs always have the rest. */
static bool may_set_apart(const struct pool *pool, enum block_use use)
{
	return (use == BLOCK_GUARDED && pool->n_apart_taken < MAX_APART) ||
	       (use == BLOCK_KEPT && pool->n_apart_taken < MAX_APART / 2);
}

static uint64_t block_size(const struct pool *pool, const struct block *wanted)
{
	uint64_t size = wanted->slice.size;

	if (!wanted->is_shared && pool->context->backend->has_exact_buffers)
		return MAX(size, 1);
	/* A last word that the buffer only begins is completed from the next one. */
	if (!wanted->has_margins)
		return size_class(size % sizeof(uint32_t) ? size + 2 * sizeof(uint32_t) : size);
	size = size_class(roundup(size, SLICE_ALIGNMENT) + 2 * MARGIN_BYTES);
	return wanted->is_apart || wanted->is_shared ? roundup(size, pool->context->page_size)
	                                             : size;
}

static void take_from_idle(struct pool *pool, struct block *block)
{
	DL_DELETE(pool->idle, block);
	pool->idle_bytes -= block->slice.memory->size;
}

/* One that last held a buffer of the same size is best, since its margins are still filled. */
static struct block *take_idle(struct pool *pool, const struct block *wanted, uint64_t size)
{
	struct block *best = NULL;
	struct block *block;

	DL_FOREACH (pool->idle, block) {
		if (block->slice.memory->size != size || block->is_apart != wanted->is_apart ||
		    block->has_margins != wanted->has_margins)
			continue;
		best = block;
		if (block->slice.size == wanted->slice.size)
			break;
	}
	if (best)
		take_from_idle(pool, best);
	return best;
}

static void ask_for_memory(const struct pool *pool, uint64_t n_times_before)
{
	child_send(pool->link, MESSAGE_NEEDS_MEMORY,
	           (struct span){&n_times_before, sizeof(n_times_before)});
}

static struct memory *allocate_patiently(struct pool *pool, enum memory_kind kind, uint64_t size,
                                         struct error *err)
{
	struct context *context = pool->context;
	uint64_t began_at = monotonic_ns();
	uint64_t timed_from = atomic_exchange(&pool->link->window->timed_from, UINT64_MAX);
	uint64_t n_asked = 0;
	struct memory *memory;

	while (!(memory = context->backend->allocate(context, kind, size, err)) &&
	       err->kind == ERR_OUT_OF_MEMORY && monotonic_ns() - began_at < RETRY_NS) {
		if (!pool_is_empty(pool)) {
			pool_trim(pool);
			continue;
		}
		if (monotonic_ns() - began_at >= n_asked * INSIST_NS)
			ask_for_memory(pool, n_asked++);
		usleep(RETRY_INTERVAL_US);
	}
	pool->link->window->timed_from = timed_from + (monotonic_ns() - began_at);
	return memory;
}

static struct block *create(struct pool *pool, const struct block *wanted, struct memory *memory)
{
	if (!memory)
		return NULL;

	struct block *block = allocate(sizeof(*block));
	*block = *wanted;
	block->slice.memory = memory;
	pool->n_apart += block->is_apart;
	return block;
}

static struct memory *allocate_for(struct pool *pool, const struct block *wanted, uint64_t size,
                                   bool is_patient, struct error *err)
{
	enum memory_kind kind = wanted->is_shared  ? MEMORY_SHARED
	                        : wanted->is_apart ? MEMORY_APART
	                                           : MEMORY_DEVICE;

	if (wanted->is_apart && pool->n_apart == MAX_APART)
		pool_trim(pool);
	return is_patient ? allocate_patiently(pool, kind, size, err)
	                  : pool->context->backend->allocate(pool->context, kind, size, err);
}

static struct block *hand_out(struct pool *pool, struct block *block, uint64_t size)
{
	if (!block)
		return NULL;
	if (block->slice.size != size)
		block->margins = (struct margins){0};
	block->slice.size = size;
	if (block->has_margins)
		block->slice.offset =
		        block->slice.memory->size - MARGIN_BYTES - roundup(size, SLICE_ALIGNMENT);
	pool->n_apart_taken += block->is_apart;
	return block;
}

static struct block describe(const struct pool *pool, uint64_t size, enum block_use use)
{
	if (use != BLOCK_SHARED && pool->context->backend->has_exact_buffers)
		use = BLOCK_PLAIN;
	return (struct block){.slice.size = size,
	                      .has_margins = use != BLOCK_PLAIN,
	                      .is_apart = may_set_apart(pool, use),
	                      .is_shared = use == BLOCK_SHARED};
}

struct block *pool_take(struct pool *pool, uint64_t size, enum block_use use, bool is_patient,
                        struct error *err)
{
	struct block wanted = describe(pool, size, use);
	uint64_t whole = block_size(pool, &wanted);
	struct block *block = wanted.is_shared ? NULL : take_idle(pool, &wanted, whole);

	if (!block)
		block = create(pool, &wanted, allocate_for(pool, &wanted, whole, is_patient, err));
	return hand_out(pool, block, size);
}

struct block *pool_adopt(struct pool *pool, int fd, uint64_t size, struct error *err)
{
	struct context *context = pool->context;
	struct block wanted = describe(pool, size, BLOCK_SHARED);
	struct memory *memory =
	        context->backend->adopt(context, fd, block_size(pool, &wanted), err);

	return hand_out(pool, create(pool, &wanted, memory), size);
}

static void destroy(struct pool *pool, struct block *block)
{
	pool->n_apart -= block->is_apart;
	pool->context->backend->free(pool->context, block->slice.memory);
	free(block);
}

void pool_give(struct pool *pool, struct block *block)
{
	if (!block)
		return;
	pool->n_apart_taken -= block->is_apart;
	if (block->is_shared) {
		destroy(pool, block);
		return;
	}
	DL_PREPEND(pool->idle, block);
	pool->idle_bytes += block->slice.memory->size;
}

static void trim_to(struct pool *pool, uint64_t bytes)
{
	while (pool->idle_bytes > bytes) {
		struct block *stalest = pool->idle->prev;

		take_from_idle(pool, stalest);
		destroy(pool, stalest);
	}
}

static uint64_t bound_of(const struct pool *pool)
{
	return pool->context->info.memory_bytes / BOUND_SHARE;
}

bool pool_is_over_bound(const struct pool *pool)
{
	return pool->idle_bytes > bound_of(pool);
}

void pool_enforce_bound(struct pool *pool)
{
	trim_to(pool, bound_of(pool));
}

void pool_trim(struct pool *pool)
{
	trim_to(pool, 0);
}
