/* A job's buffers on the device: where they lie, what they start with, and their way back.
 * Small ones share one block and its pinned mirror, so a small job costs one copy each way. */
#pragma once

#include "daemon/ipc/outcome.h"
#include "daemon/runner/guard.h"
#include "daemon/runner/pool.h"
#include "daemon/runner/regions.h"

struct buffers {
	struct context *context;
	struct pool pool;
	struct transfer transfer;
	struct regions regions;
	struct guard guard;
	struct kept *kept;
	struct memory *shared;
	struct memory *mirror;
	uint64_t shared_dirty; /* how far the last job's bytes reach into `shared` */

	const struct plan *plan; /* of the job at hand */
	struct slice *slices;    /* one for each of its buffers */
	uint64_t culprit;        /* the index of the buffer that an error is about, or NOWHERE */
};

bool buffers_init(struct buffers *buffers, struct context *context, _Atomic uint64_t *bytes_moved,
                  struct error *err);
void buffers_forget_kept(struct buffers *buffers, uint64_t id);

/* Gives each buffer memory and its contents. Follow it with buffers_release() in any case. */
bool buffers_load(struct buffers *buffers, const struct plan *plan, struct arena *arena,
                  struct error *err);
/* Does nothing unless the job is guarded. */
bool buffers_check_guards(struct buffers *buffers, struct error *err);
/* Waits for the device, writes the outputs to regions, and appends the inline ones. */
bool buffers_store(struct buffers *buffers, struct bytes *outputs, struct error *err);
void buffers_release(struct buffers *buffers, bool succeeded);
