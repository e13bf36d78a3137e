/* Device memory that jobs have finished with, kept for the next ones.
 * A block's contents are undefined: whoever takes it clears or overwrites all of it. */
#pragma once

#include "daemon/runner/backend.h"

/* A runner that has been idle this long gives its pool back, for others to use. */
enum { POOL_IDLE_MS = 500 };

struct pool {
	struct context *context;
	struct bytes blocks; /* of struct memory * */
};

/* At least `size` bytes, and a multiple of SLICE_ALIGNMENT. */
struct memory *pool_take(struct pool *pool, uint64_t size, struct error *err);
/* Takes NULL too. The device must have finished with the block before the pool is trimmed. */
void pool_give(struct pool *pool, struct memory *block);
void pool_trim(struct pool *pool);

static inline bool pool_is_empty(const struct pool *pool)
{
	return !pool->blocks.size;
}
