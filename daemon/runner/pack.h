/* A job's small buffers share one block and its pinned mirror, so they cost one copy each way.
 * They are laid out from the block's end, where a long overrun soon meets the gap:
 *
 *   zeros | other buffers | zone, exposed buffer, zone | zone, exposed buffer, zone | gap */
#pragma once

#include "daemon/runner/guard.h"

struct pack {
	struct context *context;
	struct memory *device;
	struct memory *mirror;
	uint64_t start;      /* of the job at hand */
	uint64_t stale_from; /* before this, the device has only zeros */
	bool was_unguarded;  /* the last job, which may have written anywhere unnoticed */
	uint64_t fetch_start, fetch_end;
};

bool pack_init(struct pack *pack, struct context *context, struct error *err);

/* Sets the slices of the buffers that it takes, and leaves them as zeros in the mirror. */
void pack_lay_out(struct pack *pack, const struct plan *plan, struct slice *slices,
                  struct guard *guard);
bool pack_upload(struct pack *pack, struct error *err);
/* Waits for the device, and brings the outputs and the zones into the mirror. */
bool pack_download(const struct pack *pack, struct error *err);

static inline bool pack_holds(const struct pack *pack, struct slice slice)
{
	return slice.memory == pack->device;
}

static inline char *pack_mirror(const struct pack *pack, struct slice slice)
{
	return (char *)pack->mirror->host + slice.offset;
}
