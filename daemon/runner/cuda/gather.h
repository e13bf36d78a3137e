/* A small job spends most of its time in handing each copy and launch to the driver, and in going
 * from the copy engine to the cores and back. So its copies, fills and fence become launches of
 * kernels/mover.cu, and all its launches go as one graph. The next job only changes the nodes that
 * differ, which are mostly none.
 *
 * These stand in for the backend's operations, and pass them on unless a job is being gathered.
 * What does not fit ends the gathering, and all goes one by one. */
#pragma once

#include "daemon/runner/backend.h"

void gather_begin(struct context *context, struct module *mover);
bool gather_copy(struct context *context, struct slice to, struct slice from, struct error *err);
bool gather_copy_ends(struct context *context, struct slice to, struct slice from,
                      struct error *err);
bool gather_fill(struct context *context, struct slice slice, uint32_t word, struct error *err);
bool gather_note(struct context *context, struct memory *memory, uint32_t word, struct error *err);
bool gather_launch(struct context *context, const struct launch *launch, struct error *err);
bool gather_signal(struct context *context, enum device_queue queue, uint64_t *fence,
                   struct error *err);
bool gather_finish(struct context *context, struct error *err);
void gather_unload(struct context *context, struct module *module);
