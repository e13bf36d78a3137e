/* Runs many jobs over one connection, several at a time. They are sent in order and reported in
 * order, while threads read and write their files. Ctrl-C cancels those under way. */
#pragma once

#include <gpud.h>

#include "base/json.h"
#include "client/gpuctl/options.h"

struct batch_job {
	size_t index;
	struct gpud_job *job;
	struct gpud_job_options options;
	cJSON *reply; /* the daemon's, or a like one for a failure here */
	uint64_t reading_ns;
};

struct batch {
	const struct options *options;
	size_t count;
	/* Makes the job, and sets its options. */
	bool (*prepare)(const struct batch *batch, struct batch_job *job, struct error *err);
	/* Returns an exit status. */
	int (*report)(const struct batch *batch, struct batch_job *job);
	void *context;
	/* If set, the jobs go to a private daemon with these flags. It has exited on return. */
	const char *const *daemon_flags;
	/* If set, it is asked now and then whether to cancel the jobs. */
	bool (*has_seen_enough)(const struct batch *batch);
};

/* Returns the first failed job's exit status. */
int batch_run(const struct batch *batch);
