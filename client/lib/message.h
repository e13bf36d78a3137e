/* A job as the daemon gets it: whole for `submit`, or with vars for `prepare` and then a frame of
 * values for each run. Does no I/O. */
#pragma once

#include "client/lib/transfers.h"

struct message_parts {
	const struct job_args *arguments;
	const struct transfers *transfers;
	uint64_t number; /* the job's, for the names of its memfds */
	struct arena *arena;
};

/* Replaces the placeholders in a job's JSON. With `handles`, which has the name of each argument
 * that is code, it gives the job to prepare. */
void message_fill_in(const struct message_parts *parts, cJSON *job, const char *const *handles);
/* Appends what tells this job to prepare from another with the same description. */
void message_identify(const struct message_parts *parts, struct bytes *key);
void message_put_values(const struct message_parts *parts, struct bytes *frame);

const char *message_memfd_region(const struct message_parts *parts,
                                 const struct transfer *transfer);
