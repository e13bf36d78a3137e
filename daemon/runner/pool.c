#include "daemon/runner/pool.h"

#include <unistd.h>

enum { RETRY_INTERVAL_US = 50 * 1000 };

/* Long enough for every other runner on the device to go idle and trim its pool. */
#define RETRY_NS ((POOL_IDLE_MS + 300) * NS_PER_MS)

/* Eight sizes for each power of two, so that similar jobs share blocks and little is wasted.
 * Large blocks are rounded less, since they decide what fits on the device. */
static uint64_t block_size(uint64_t size)
{
	uint64_t step = SLICE_ALIGNMENT;

	while (step * 16 <= size && step < 2 * MIB)
		step *= 2;
	return roundup(MAX(size, 1), step);
}

static struct memory **blocks_of(const struct pool *pool, size_t *count)
{
	*count = pool->blocks.size / sizeof(struct memory *);
	return (struct memory **)pool->blocks.data;
}

static struct memory *allocate_patiently(struct pool *pool, uint64_t size, struct error *err)
{
	struct context *context = pool->context;
	uint64_t give_up_at = monotonic_ns() + RETRY_NS;

	for (;;) {
		struct memory *block =
		        context->backend->allocate(context, MEMORY_DEVICE, size, err);

		if (block || err->kind != ERR_OUT_OF_MEMORY || monotonic_ns() > give_up_at)
			return block;
		if (pool_is_empty(pool))
			usleep(RETRY_INTERVAL_US);
		pool_trim(pool);
	}
}

struct memory *pool_take(struct pool *pool, uint64_t size, struct error *err)
{
	size_t count;
	struct memory **blocks = blocks_of(pool, &count);

	size = block_size(size);
	for (size_t i = count; i-- > 0;) {
		struct memory *block = blocks[i];

		if (block->size == size) {
			blocks[i] = blocks[count - 1];
			pool->blocks.size -= sizeof(struct memory *);
			return block;
		}
	}
	return allocate_patiently(pool, size, err);
}

void pool_give(struct pool *pool, struct memory *block)
{
	if (block)
		bytes_append(&pool->blocks, &block, sizeof(struct memory *));
}

void pool_trim(struct pool *pool)
{
	size_t count;
	struct memory **blocks = blocks_of(pool, &count);

	for (size_t i = 0; i < count; i++)
		pool->context->backend->free(pool->context, blocks[i]);
	bytes_free(&pool->blocks);
}
