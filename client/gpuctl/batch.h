/* Runs many jobs over one connection, several at a time. They are sent in order and reported in
 * order, while threads read and write their files. Ctrl-C cancels those under way. */
#pragma once

#include "client/gpuctl/options.h"
#include "client/jobfile/job_file.h"

struct batch_job {
	size_t index;
	struct job_file file;
	cJSON *reply; /* the daemon's, or a like one for a failure here */
	uint64_t reading_ns;
	uint64_t writing_ns;
};

struct batch {
	const struct options *options;
	size_t count;
	/* Makes the job's file, unresolved. It is freed even if this fails. */
	bool (*prepare)(const struct batch *batch, struct batch_job *job, struct error *err);
	/* If not NULL, this takes job_file_finish()'s place, on any thread. */
	bool (*finish)(const struct batch *batch, struct batch_job *job, struct error *err);
	/* Returns an exit status. */
	int (*report)(const struct batch *batch, struct batch_job *job);
	void *context;
	/* Whether the operands are the jobs. One that does not parse may then have been meant to
	 * write anything. */
	bool has_job_files;
};

/* Returns the first failed job's exit status. */
int batch_run(const struct batch *batch);
