#include "daemon/runner/pool.h"

#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

enum { RETRY_INTERVAL_US = 50 * 1000 };

/* Long enough for every other runner on the device to go idle and trim its pool. */
#define RETRY_NS ((POOL_IDLE_MS + 300) * NS_PER_MS)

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

	/* A last word that the buffer only begins is completed from the next one. */
	if (!wanted->has_margins)
		return size_class(size % sizeof(uint32_t) ? size + 2 * sizeof(uint32_t) : size);
	size = size_class(roundup(size, SLICE_ALIGNMENT) + 2 * MARGIN_BYTES);
	return wanted->is_apart ? roundup(size, pool->context->page_size) : size;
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
		DL_DELETE(pool->idle, best);
	return best;
}

static struct memory *allocate_patiently(struct pool *pool, enum memory_kind kind, uint64_t size,
                                         uint64_t patience_ns, struct error *err)
{
	struct context *context = pool->context;
	uint64_t began_at = monotonic_ns();
	uint64_t timed_from = atomic_exchange(pool->timed_from, UINT64_MAX);
	struct memory *memory;

	while (!(memory = context->backend->allocate(context, kind, size, err)) &&
	       err->kind == ERR_OUT_OF_MEMORY && monotonic_ns() - began_at < patience_ns) {
		if (pool_is_empty(pool))
			usleep(RETRY_INTERVAL_US);
		pool_trim(pool);
	}
	*pool->timed_from = timed_from + (monotonic_ns() - began_at);
	return memory;
}

static struct block *create(struct pool *pool, const struct block *wanted, uint64_t size,
                            enum block_use use, struct error *err)
{
	if (wanted->is_apart && pool->n_apart == MAX_APART)
		pool_trim(pool);

	struct memory *memory =
	        allocate_patiently(pool, wanted->is_apart ? MEMORY_APART : MEMORY_DEVICE, size,
	                           use == BLOCK_OPTIONAL ? 0 : RETRY_NS, err);
	if (!memory)
		return NULL;

	struct block *block = allocate(sizeof(*block));
	*block = *wanted;
	block->slice.memory = memory;
	pool->n_apart += block->is_apart;
	return block;
}

struct block *pool_take(struct pool *pool, uint64_t size, enum block_use use, struct error *err)
{
	struct block wanted = {.slice.size = size,
	                       .has_margins = use == BLOCK_GUARDED || use == BLOCK_KEPT,
	                       .is_apart = may_set_apart(pool, use)};
	uint64_t whole = block_size(pool, &wanted);
	struct block *block =
	        take_idle(pool, &wanted, whole) ?: create(pool, &wanted, whole, use, err);

	if (!block)
		return NULL;
	if (block->slice.size != size)
		block->margins = (struct margins){0};
	block->slice.size = size;
	if (block->has_margins)
		block->slice.offset = whole - MARGIN_BYTES - roundup(size, SLICE_ALIGNMENT);
	pool->n_apart_taken += block->is_apart;
	return block;
}

void pool_give(struct pool *pool, struct block *block)
{
	if (!block)
		return;
	pool->n_apart_taken -= block->is_apart;
	DL_PREPEND(pool->idle, block);
}

void pool_trim(struct pool *pool)
{
	struct block *block;
	struct block *next;

	DL_FOREACH_SAFE (pool->idle, block, next) {
		pool->context->backend->free(pool->context, block->slice.memory);
		free(block);
	}
	pool->idle = NULL;
	pool->n_apart = pool->n_apart_taken;
}
