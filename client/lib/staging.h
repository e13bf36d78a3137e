/* The memory through which arrays travel. A job takes a segment for itself, and gives it back to a
 * pool, where it stays attached: new pages are slow to get, and slow for a driver to register.
 * The pool is bounded, and a thread frees what has lain unused for some seconds.
 * Call these with the connection's lock. */
#pragma once

#include "client/lib/connection.h"
#include "client/lib/cuda_arrays.h"

#define HOST (-1) /* in place of a CUDA device */

struct segment {
	int device;
	bool is_pinned;
	uint64_t size;
	char *pages;             /* on the host */
	uint64_t n_populated;    /* bytes of them */
	struct cuda_memory cuda; /* or on a device */
	char region[sizeof("libgpud staging 18446744073709551615")];
	struct question attachment;
	uint64_t used_at;
	struct segment *prev, *next;
};

/* A zeroed one is empty. */
struct staging {
	struct connection *connection;
	struct segment *unused; /* the latest to be used comes first */
	uint64_t last_number;
	enum { SWEEPER_NONE, SWEEPER_RUNNING, SWEEPER_ENDED } sweeper_state;
	pthread_t sweeper;
	pthread_cond_t emptied;
};

void staging_init(struct staging *staging, struct connection *connection);
/* It can be used once its `attachment` has succeeded. One that is not pinned is slower, but does
 * not count against the daemon's limit on pinned memory. */
struct segment *staging_take(struct staging *staging, int device, uint64_t size, bool is_pinned,
                             struct error *err);
/* Takes NULL. */
void staging_give(struct staging *staging, struct segment *segment);
/* Frees the unused segments. Returns whether there were any. */
bool staging_trim(struct staging *staging);
/* Also waits for the thread, and lets go of the lock for that. */
void staging_close(struct staging *staging);

/* Gets the pages for the first `size` bytes. It needs no lock. */
void segment_populate(struct segment *segment, uint64_t size);
