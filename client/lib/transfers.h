/* How a job's arrays get to the daemon and back. Small ones go with the messages, and the others
 * through the job's segments, one on the host and one on a device. Nothing here needs a lock. */
#pragma once

#include "client/lib/layout.h"
#include "client/lib/staging.h"

enum route {
	ROUTE_NONE,
	ROUTE_INLINE,
	ROUTE_SHARED, /* the array lies in a region of the caller's */
	ROUTE_MEMFD,  /* for an output whose size only the daemon knows */
	ROUTE_HOST,
	ROUTE_DEVICE,
};

enum direction { INPUT, OUTPUT, N_DIRECTIONS };

struct leg {
	enum route route;
	const struct view *view; /* NULL for an output that is a new array */
	uint64_t offset;         /* in its region */
};

/* For a buffer that has an array, or whose output is to become one. */
struct transfer {
	const cJSON *buffer;
	size_t index; /* among the job's buffers */
	struct known_layout layout;
	bool is_measured;
	uint64_t size;
	struct leg legs[N_DIRECTIONS];
	int fd; /* for ROUTE_MEMFD */
};

enum { SEGMENT_HOST, SEGMENT_DEVICE, N_SEGMENTS };

struct transfers {
	struct transfer *list;
	size_t count;
	bool has_outputs;
	bool are_measured;
	size_t n_memfds;
	uint64_t inline_bytes[N_DIRECTIONS];
	int device; /* of its arrays that are on one */
	uint64_t segment_bytes[N_SEGMENTS];
	struct segment *segments[N_SEGMENTS]; /* set by the caller, where it needs any bytes */
};

/* Finds them, checks them against the job, and chooses their routes. */
bool transfers_plan(struct transfers *transfers, const cJSON *job, const struct job_args *arguments,
                    bool has_new_arrays, struct arena *arena, struct error *err);
/* Copies the inputs that go through segments, and makes the memfds. */
bool transfers_stage(struct transfers *transfers, struct arena *arena, struct error *err);
/* Writes the outputs. Inline ones lie in the reply, or else end to end in `framed`. */
bool transfers_finish(struct transfers *transfers, const struct gpud_reply *reply,
                      struct span framed, const struct gpud_job_options *options,
                      struct arena *arena, struct error *err);
/* Closes the memfds. */
void transfers_close(struct transfers *transfers);

static inline struct segment *transfers_segment(const struct transfers *transfers, enum route route)
{
	return transfers->segments[route == ROUTE_DEVICE ? SEGMENT_DEVICE : SEGMENT_HOST];
}
