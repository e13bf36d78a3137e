/* Takes jobs through the device, several at a time, and reports their outcomes in order.
 * Nothing here waits for the device unless a job itself does. */
#pragma once

#include "daemon/runner/forecast.h"
#include "daemon/runner/job.h"

enum { MAX_FENCES = 16 };

struct pipeline {
	struct executor executor;
	struct job *waiting;
	struct job *running;   /* all that have started, in order */
	struct job *computing; /* the first of those whose results have not come */
	uint64_t n_failures;
	bool is_spent; /* it starts nothing more, and waits to be killed */

	/* Of the running jobs. */
	size_t n_fences;      /* batches, or other jobs, that are computing */
	uint64_t expected_ns; /* of those */
	size_t n_barriers;    /* that nothing may start behind */
	size_t n_downloaders;
	size_t n_unrepeatable;

	struct forecasts forecasts;
	uint64_t computed_at;             /* when the last fence was seen to pass */
	struct memory *zones[MAX_FENCES]; /* for each fence, pinned memory that grows with use */
	size_t next_zones;
	struct memory *evidence; /* for chains */
	struct bytes encoded;    /* scratch, for one outcome */
};

/* Pays every one-time cost, so that the first job is quick. */
bool pipeline_init(struct pipeline *pipeline, struct context *context, struct link *link,
                   struct error *err);
/* Takes over the job. */
void pipeline_add(struct pipeline *pipeline, struct job *job);
/* Does all that can be done now. Returns whether there was anything. */
bool pipeline_advance(struct pipeline *pipeline);

static inline bool pipeline_is_idle(const struct pipeline *pipeline)
{
	return pipeline->is_spent || (!pipeline->waiting && !pipeline->running);
}
