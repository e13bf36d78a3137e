/* A job's buffers on the device: where they lie, what they start with, and their way back.
 * Small ones lie in the pack, and each of the others in a block of its own. */
#pragma once

#include "daemon/ipc/outcome.h"
#include "daemon/ipc/window.h"
#include "daemon/runner/keep.h"
#include "daemon/runner/pack.h"
#include "daemon/runner/regions.h"

struct buffers {
	struct context *context;
	struct pool pool;
	struct transfer transfer;
	struct regions regions;
	struct guard guard;
	struct pack pack;
	struct keep keep;

	const struct plan *plan; /* of the job at hand */
	struct slice *slices;    /* one for each of its buffers */
	struct block **blocks;   /* likewise; NULL for one in the pack, and for a second name */
	uint64_t culprit;        /* the index of the buffer that an error is about, or NOWHERE */
};

bool buffers_init(struct buffers *buffers, struct context *context, struct window *window,
                  struct error *err);

/* Gives each buffer memory and its contents. Follow it with buffers_release() in any case. */
bool buffers_load(struct buffers *buffers, const struct plan *plan, struct arena *arena,
                  struct error *err);
/* Waits for the device, and fails if a kernel wrote outside a guarded buffer. */
bool buffers_check(struct buffers *buffers, struct error *err);
/* After that, writes the outputs to regions, and appends the inline ones. */
bool buffers_store(struct buffers *buffers, struct bytes *outputs, struct error *err);
void buffers_release(struct buffers *buffers, bool succeeded);
