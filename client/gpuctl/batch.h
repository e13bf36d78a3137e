/* Runs many jobs over one connection, several at a time, and hands back their replies in order.
 * Ctrl-C cancels those under way and starts no more. */
#pragma once

#include "client/gpuctl/options.h"
#include "client/jobfile/job_file.h"

struct batch {
	const struct options *options;
	size_t count;
	/* Makes a job, unresolved. It is freed even if this fails. */
	bool (*prepare)(const struct batch *batch, size_t index, struct job_file *job,
	                struct error *err);
	/* Takes the daemon's reply, or a like one for a failure here. Returns an exit status. */
	int (*report)(const struct batch *batch, size_t index, const cJSON *reply);
	void *context;
};

/* Returns the first failed job's exit status. */
int batch_run(const struct batch *batch);
