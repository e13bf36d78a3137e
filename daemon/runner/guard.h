/* Finds writes outside a job's buffers. Three things work together:
 *
 *   Zones.    A known word, the poison, lies on both sides of each guarded buffer. An overrun
 *             that runs on from either end must cross it. The zones come back with the outputs,
 *             and a changed one is a fault, which ends the runner and loses its kept buffers.
 *   Margins.  The rest of a buffer's block is filled too, so a stray read finds nothing there.
 *   Gaps.     Blocks are set apart (backend.h), so an access further out reaches no other block.
 *
 * A block keeps its margins while it holds buffers of one size, so a repeated job only pays for
 * fetching the zones. */
#pragma once

#include "daemon/runner/pool.h"

/* What is checked on each side by default. Up to here, a wider copy takes hardly any longer. */
#define ZONE_BYTES (4 * KIB)
/* Of a block, the part after the buffer starts at its last aligned byte, and so is a little wider.
 */
#define CHECKED_BYTES (ZONE_BYTES + SLICE_ALIGNMENT)

enum side { BEFORE, AFTER, N_SIDES };

/* The zones of one buffer. */
struct watch {
	size_t buffer; /* its index in the plan */
	uint32_t poison;
	struct block *block;        /* or NULL, if somebody else fetches the zones */
	struct span zones[N_SIDES]; /* in pinned memory */
};

struct guard {
	struct context *context;
	const struct plan *plan;
	struct watch *watches;
	size_t n_watches;
	uint32_t variants; /* a bit for each variant of poison that the job's buffers have */
	bool is_chained; /* so nothing may be enqueued, and guard_block() fails if it would have to
	                  */
};

void guard_begin(struct guard *guard, struct context *context, const struct plan *plan,
                 struct arena *arena);
/* Fills the block's margins unless they are as they should be, and watches its zones if the buffer
 * is guarded. Call once the buffer is loaded, and once for each block. */
bool guard_block(struct guard *guard, struct block *block, size_t buffer, struct error *err);
/* The same for zones that the caller uploads and fetches. They lie on both sides of `contents`. */
void guard_mirrored(struct guard *guard, size_t buffer, char *contents,
                    const uint64_t zone_bytes[N_SIDES]);

/* Enqueues copies of the blocks' zones, to pinned memory that it grows as needed. */
bool guard_fetch(struct guard *guard, struct memory **pinned, struct error *err);
/* Instead of that: they are here already, laid out the same. */
void guard_take_zones(struct guard *guard, const char *zones);
/* Call when all zones have arrived. Sets the buffer that is most likely to blame. */
bool guard_check(const struct guard *guard, uint64_t *culprit, struct error *err);
