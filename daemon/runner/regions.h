/* Clients' files. A memfd that cannot shrink is pinned, piece by piece as jobs touch it, and then
 * moves by DMA. Anything else is streamed, since a mapping that shrinks would crash the runner.
 * A device region is mapped whole, when a job first uses it. */
#pragma once

#include <uthash.h>

#include "daemon/runner/transfer.h"
#include "protocol/stamp.h"

struct mapped_region {
	struct regions *regions;
	uint64_t id;
	int fd;
	bool can_pin;
	uint64_t inode;      /* of a memfd */
	uint64_t known_size; /* likewise; it has at least so many bytes for good */
	struct piece *pieces;
	uint64_t device_bytes; /* 0 unless it is a device region */
	struct memory *device;
	UT_hash_handle hh;
};

struct regions {
	struct transfer *transfer;
	struct mapped_region *table;
	bool is_idle; /* the device is, so none of their pages are in use */
};

/* Takes over the descriptor. */
void regions_add(struct regions *regions, uint64_t id, int fd, bool can_pin, uint64_t device_bytes);
void regions_forget(struct regions *regions, uint64_t id);
struct mapped_region *regions_find(const struct regions *regions, uint64_t id);

/* Call it first, since it also maps a device region. */
bool region_holds(struct mapped_region *region, uint64_t offset, uint64_t size, struct error *err);
/* Call after reading, so that a write in the meantime shows too. */
bool region_is_unchanged(const struct mapped_region *region, struct stamp stamp, struct error *err);
/* A memfd may be attached twice. Any other file may be the same as any. */
bool region_is_same_file(const struct mapped_region *one, const struct mapped_region *other);

/* Pins these bytes, if it can. A device region needs no pinning. */
bool region_is_pinned(struct mapped_region *region, uint64_t offset, uint64_t size);
/* Enqueues the copy if the bytes can be pinned, and says whether it did. */
bool region_copy(struct mapped_region *region, enum device_queue queue, enum direction direction,
                 struct slice device, uint64_t offset, bool *is_enqueued, struct error *err);
