/* Descriptors that clients attach. The daemon only passes them on to runners. */
#pragma once

#include "daemon/names/table.h"

enum { MAX_DEVICE_NAME_BYTES = 47 };

struct region {
	uint64_t id;
	int fd;
	bool can_read;
	bool can_write;
	bool can_pin;
	uint64_t pinned_bytes; /* as counted against its user */
	/* Of requests that were to put another file under its name. These stop writers too, who
	 * would else overwrite the wrong file. */
	struct marks replacements;
	/* As `attach` found it. A memfd has none: it is shared memory, whose owner may fill one
	 * part while jobs read another. */
	struct stamp stamp;
	uint64_t attached_at;
	uint64_t written_at; /* by a job */

	/* A device region is memory that the client has on a CUDA device. */
	char device[MAX_DEVICE_NAME_BYTES + 1]; /* as `attach` named it; else empty */
	uint64_t device_bytes;
};

/* Fills in a region that is zeroed but for its device. It may run on any thread, and should if
 * region_may_block(). */
bool region_examine(int fd, struct region *region, struct error *err);
bool region_may_block(int fd);

/* Takes over the descriptor, unless it fails. */
bool region_attach(struct name *name, const struct region *examined, struct error *err);
/* Takes a name that has no region, too. */
void region_drop(struct name *name);
