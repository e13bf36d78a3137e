/* Blocks of device memory, each for one buffer, and those that jobs have finished with.
 * A block's contents are undefined: whoever takes it clears or overwrites what a kernel can see. */
#pragma once

#include <stdatomic.h>

#include "daemon/runner/backend.h"

/* A runner that has been idle this long gives its pool back, for others to use. */
enum { POOL_IDLE_MS = 500 };

/* The least room on each side of a buffer whose block has margins. */
#define MARGIN_BYTES (16 * KIB + SLICE_ALIGNMENT)

enum block_use {
	BLOCK_PLAIN,
	BLOCK_OPTIONAL, /* plain, and not worth waiting for */
	BLOCK_GUARDED,  /* with margins, and set apart from other memory */
	BLOCK_KEPT,     /* the same, since any later job may guard it */
};

/* What lies around a block's slice. The pool resets it when the slice changes. */
struct margins {
	bool are_filled;
	uint32_t word;
	uint32_t intact_bytes; /* on each side, that no kernel can have changed unnoticed */
};

struct block {
	struct slice slice; /* at the block's end if that has margins, else at its start */
	struct margins margins;
	bool has_margins;
	bool is_apart;
	struct block *prev, *next;
};

struct pool {
	struct context *context;
	_Atomic uint64_t *timed_from; /* see struct window */
	struct block *idle;           /* the last one given back comes first */
	size_t n_apart;
	size_t n_apart_taken;
};

struct block *pool_take(struct pool *pool, uint64_t size, enum block_use use, struct error *err);
/* Takes NULL too. The device must have finished with the block before the next pool_take(). */
void pool_give(struct pool *pool, struct block *block);
void pool_trim(struct pool *pool);

static inline bool pool_is_empty(const struct pool *pool)
{
	return !pool->idle;
}
