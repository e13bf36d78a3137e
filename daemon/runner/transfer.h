/* Moves bytes between ordinary memory and the device, through pinned memory. */
#pragma once

#include "daemon/runner/backend.h"

struct transfer {
	struct context *context;
	struct memory *staging; /* made on first use */
};

/* These return once the bytes have arrived. */
bool transfer_up(struct transfer *transfer, struct slice to, const void *from, struct error *err);
bool transfer_down(struct transfer *transfer, void *to, struct slice from, struct error *err);

/* Repeats one element over a slice whose offset and size are multiples of 8. */
bool transfer_fill(struct transfer *transfer, struct slice slice, const void *element, size_t size,
                   struct error *err);
