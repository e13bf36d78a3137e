/* Failed jobs that the caller has yet to hear of, and what they have left unwritten.
 *
 * The daemon lets a job use such data once the connection has read the error. But the connection
 * reads errors long before the caller looks at them, and the daemon knows nothing of files and
 * ordinary arrays. So its rule is kept here too. Call these with the connection's lock. */
#pragma once

#include "client/lib/reply.h"
#include "client/lib/uses.h"

/* Part of a job. */
struct failure {
	uint64_t number;  /* later jobs have higher ones */
	const char *name; /* of its file, or NULL */
	struct uses *uses;
	const struct gpud_reply *reply; /* NULL unless it is listed */
	bool is_unparsed;               /* so there is no telling what it was to write */
	struct failure *prev, *next;
};

/* A zeroed one is empty. */
struct failures {
	struct failure *list;
	struct writer *writers; /* the last job that wrote each file and kept buffer */
};

void failures_add(struct failures *failures, struct failure *failure,
                  const struct gpud_reply *reply);
/* Takes one that is not listed too. */
void failures_remove(struct failures *failures, struct failure *failure);
/* For a job that has succeeded while an earlier one has failed, or may yet fail. */
void failures_note_success(struct failures *failures, const struct uses *uses, uint64_t number);
/* Call this when no job is under way. */
void failures_rest(struct failures *failures);

/* Returns one of a job's inputs that a failure has left unwritten, and says why. Or NULL. */
const struct use *failures_find_stale(const struct failures *failures, const struct uses *uses,
                                      struct error *err);
/* Lowers a request's `errors_read`, so that it covers none of these. */
uint64_t failures_cap(const struct failures *failures, uint64_t errors_read);
