/* Blocks of device memory, each for one buffer, and those that jobs have finished with.
 * A block's contents are undefined: whoever takes it clears or overwrites what a kernel can see. */
#pragma once

#include "daemon/ipc/link.h"
#include "daemon/runner/backend.h"

/* A runner that has been idle this long gives its pool back, for others to use. */
enum { POOL_IDLE_MS = 500 };

/* The least room on each side of a buffer whose block has margins. */
#define MARGIN_BYTES (16 * KIB + SLICE_ALIGNMENT)

enum block_use {
	BLOCK_PLAIN,
	BLOCK_GUARDED, /* with margins, and set apart from other memory */
	BLOCK_KEPT,    /* the same, since any later job may guard it */
	BLOCK_SHARED,  /* the same, for other processes too; it serves only once */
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
	bool is_apart; /* and counts against MAX_APART */
	bool is_shared;
	bool is_borrowed; /* not the pool's, but a place in a device region */
	struct block *prev, *next;
};

struct pool {
	struct context *context;
	struct link *link;
	struct block *idle; /* the last one given back comes first */
	uint64_t idle_bytes;
	size_t n_apart;
	size_t n_apart_taken;
};

/* If the device is full and the caller `is_patient`, it has other runners give way, and waits. */
struct block *pool_take(struct pool *pool, uint64_t size, enum block_use use, bool is_patient,
                        struct error *err);
/* The block behind a descriptor, which some runner took as BLOCK_SHARED for this size. */
struct block *pool_adopt(struct pool *pool, int fd, uint64_t size, struct error *err);
/* Takes NULL too. The device must have finished with the block before the next call on the pool. */
void pool_give(struct pool *pool, struct block *block);
bool pool_is_over_bound(const struct pool *pool);
/* Frees the stalest idle blocks, until they take at most an eighth of the device. */
void pool_enforce_bound(struct pool *pool);
void pool_trim(struct pool *pool);

static inline bool pool_is_empty(const struct pool *pool)
{
	return !pool->idle;
}
