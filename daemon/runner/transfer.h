/* Streams bytes between the device and a file or ordinary memory, through pinned chunks.
 * Several threads read or write one chunk while the device copies the other. */
#pragma once

#include <stdatomic.h>

#include "daemon/runner/backend.h"

struct transfer {
	struct context *context;
	struct memory *staging; /* grows with use */
	_Atomic uint64_t *bytes_moved;
};

/* Where bytes lie on the host. */
struct host_place {
	char *memory; /* if NULL, they are in the file */
	int fd;
	uint64_t offset;
};

enum direction { TO_DEVICE, FROM_DEVICE };

static inline bool slice_copy(struct context *context, enum direction direction,
                              struct slice device, struct slice other, struct error *err)
{
	return direction == TO_DEVICE ? context->backend->copy(context, device, other, err)
	                              : context->backend->copy(context, other, device, err);
}

/* Makes sure of pinned memory of at least this size, which the device must not be using. */
bool pinned_reserve(struct context *context, struct memory **pinned, uint64_t size,
                    struct error *err);

/* Returns once the bytes have arrived. */
bool transfer_stream(struct transfer *transfer, enum direction direction, struct slice device,
                     struct host_place host, struct error *err);
/* The same for pinned memory that the caller has, with no help from the device. */
bool transfer_on_host(enum direction direction, void *pinned, size_t size, struct host_place host,
                      struct error *err);

/* Repeats one element over a slice whose offset and size are multiples of its size and of 4. */
bool transfer_fill(struct transfer *transfer, struct slice slice, const void *element, size_t size,
                   struct error *err);
