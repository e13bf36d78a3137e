/* Descriptors that clients attach. The daemon only passes them on to runners. */
#pragma once

#include "daemon/server/call.h"
#include "protocol/reader.h"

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
	/* As it was attached, or as a job last wrote it. A memfd has none: it is shared memory,
	 * whose owner may fill one part while jobs read another. */
	struct stamp stamp;
	uint64_t stamped_at;
};

void *attach_parse(struct call *call, const struct reader *in);
/* When the request arrives, which may be long before its turn. */
void attach_begin(struct call *call);
void attach_run(struct call *call);
void *detach_parse(struct call *call, const struct reader *in);
void detach_run(struct call *call);

/* Its stamp at this moment, or none. */
struct stamp region_stamp(const struct region *region);
void region_note_write(struct region *region);

/* Takes a resource that has no region, too. */
void region_drop(struct connection *connection, struct resource *resource);
