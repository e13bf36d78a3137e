/* A job's JSON, parsed once for all the jobs that have the same text, and what has been learnt of
 * it. A job that names files has none, since they may have changed. */
#pragma once

#include <stdatomic.h>

#include "client/lib/arguments.h"

enum { N_ACCEPTED_SIZES = 16 };

struct description {
	atomic_size_t n_holders;
	uint64_t number; /* that no other has */
	cJSON *json;     /* never changed */
	size_t n_args;
	struct role *roles; /* of its arguments */
	bool has_vars;      /* each placeholder stands where a prepared job takes a var */

	/* The connection's lock covers these. */
	bool is_sound;                             /* the daemon has accepted such a job */
	uint64_t accepted_sizes[N_ACCEPTED_SIZES]; /* hashes, in a ring */
	size_t n_accepted;
};

/* Takes over the tree. */
struct description *description_create(cJSON *json, const struct job_args *arguments);
struct description *description_hold(struct description *description);
/* Takes NULL. */
void description_release(struct description *description);

/* Whether the daemon is sure to accept these arguments, judging by those that it has accepted. */
bool description_accepts(struct description *description, const struct job_args *arguments);
void description_note_accepted(struct description *description, const struct job_args *arguments);
