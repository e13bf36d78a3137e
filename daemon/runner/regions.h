/* Clients' files. A memfd that cannot shrink is pinned, piece by piece as jobs touch it, and then
 * moves by DMA. Anything else is streamed, since a mapping that shrinks would crash the runner. */
#pragma once

#include <uthash.h>

#include "daemon/runner/transfer.h"
#include "protocol/stamp.h"

struct region {
	uint64_t id;
	int fd;
	bool can_pin;
	struct piece *pieces;
	UT_hash_handle hh;
};

struct regions {
	struct transfer *transfer;
	struct region *table;
};

/* Takes over the descriptor. */
void regions_add(struct regions *regions, uint64_t id, int fd, bool can_pin);
void regions_forget(struct regions *regions, uint64_t id);
struct region *regions_find(const struct regions *regions, uint64_t id);

bool region_holds(const struct region *region, uint64_t offset, uint64_t size, struct error *err);
/* Call after reading, so that a write in the meantime shows too. */
bool region_is_unchanged(const struct region *region, struct stamp stamp, struct error *err);
/* The bytes have arrived after the backend's finish(). */
bool region_move(struct regions *regions, struct region *region, enum direction direction,
                 struct slice device, uint64_t offset, struct error *err);
