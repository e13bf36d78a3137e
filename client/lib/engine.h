/* A connection and its jobs, from the inside. job.c makes every move between a job's states; the
 * other files only work on what it holds. */
#pragma once

#include "client/lib/cache.h"
#include "client/lib/failures.h"
#include "client/lib/message.h"

enum job_state {
	JOB_MADE,
	JOB_STARTED,
	JOB_PLANNED,
	JOB_STAGED,
	JOB_SENT,
	JOB_ANSWERED,
	JOB_DONE,
};

struct gpud_job {
	/* Its arena holds the job. It has a tree if the job is the only one with that JSON. */
	struct job_file file;
	struct span text; /* until then, and as the key of its description */
	struct description *description;
	const char *path; /* of its file, or NULL */
	struct job_args arguments;
	struct gpud_job_options options;

	struct gpud *gpud;
	uint64_t number; /* later jobs have higher ones */
	_Atomic enum job_state state;
	bool is_busy; /* a thread works on it without the lock */
	bool is_cancelled;
	bool is_acknowledged;
	bool is_unordered; /* it waits for no job's outputs, and no job for its */
	/* If this is set, the job has no owner. It is freed when it is done, after this call. */
	void (*on_done)(struct gpud_job *job);

	struct uses uses;
	struct transfers transfers;
	bool was_refused_pinning;
	bool is_checked;
	struct question check;
	struct question *attachments; /* of its files */
	size_t n_attachments;
	uint64_t request;
	struct gpud_reply *reply; /* before it is sent, a failure that waits for its turn */
	struct span framed;       /* outputs that came in a frame */
	struct failure failure;

	struct gpud_job *prev, *next; /* among the unfinished */
	bool is_holder;
	struct gpud_job *prev_holder, *next_holder;
};

struct gpud {
	struct connection connection;
	pid_t process;
	struct staging staging;
	struct cache cache;
	struct failures failures;

	uint64_t last_job;
	struct gpud_job *unfinished; /* in the order started */
	struct gpud_job *next_to_send;
	struct gpud_job *holders;  /* those of them that later ones may have to wait for */
	size_t n_under_way;        /* sent, and not done */
	size_t n_cancelling;       /* of those */
	bool has_unchecked;        /* the daemon may yet refuse to parse one of them */
	struct question roll_call; /* its reply comes after all such refusals */

	struct gpud_kernel *kernels; /* the latest to be used comes first */
	struct bytes key;
	struct bytes frame;
};

static inline const cJSON *job_json(const struct gpud_job *job)
{
	return job->description ? job->description->json : job->file.json;
}

static inline struct message_parts job_parts(struct gpud_job *job)
{
	return (struct message_parts){&job->arguments, &job->transfers, job->number,
	                              &job->file.arena};
}

/* Only the first failure counts. */
static inline void job_note_failure(struct gpud_job *job, const struct error *err)
{
	if (!job->reply)
		job->reply = reply_refuse(err);
}
