#include "client/gpuctl/batch.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <utlist.h>

#include "client/gpuctl/progress.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/show.h"
#include "protocol/rpc_error.h"

enum { MAX_UNDER_WAY = 256, TICK_MS = 100 };

struct slot {
	struct batch_job job;
	bool has_thread;
	pthread_t thread;
	struct slot *prev, *next;
};

struct batch_run {
	const struct batch *batch;
	struct gpud *gpud; /* NULL until there is a job */
	bool is_cancelled;
	struct progress progress;
	uint64_t progress_request;

	struct slot *under_way;
	/* Freeing a failed job would let later ones read what it was to write. */
	struct slot *failed;
	size_t n_started;
	size_t n_reported;
	size_t thread_room;
	int status;
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(UNUSED int signal)
{
	interrupted = true;
}

static void take_reply(struct slot *slot)
{
	slot->job.reply = session_parse(gpud_job_reply(slot->job.job), "");
}

static void *see_through(void *argument)
{
	struct slot *slot = argument;
	uint64_t started_at = monotonic_ns();

	while (!gpud_job_send(slot->job.job, -1))
		continue;
	slot->job.reading_ns = monotonic_ns() - started_at;
	while (!gpud_job_wait(slot->job.job, -1))
		continue;
	take_reply(slot);
	return NULL;
}

static bool apply_options(const struct options *options, struct gpud_job *job, struct error *err)
{
	const char *timeout = options->values[OPTION_TIMEOUT];
	char *end;

	if (options->values[OPTION_DEVICE])
		session_set_key(job, "device", cJSON_CreateString(options->values[OPTION_DEVICE]));
	if (!timeout)
		return true;
	double seconds = strtod(timeout, &end);
	if (*end || !isfinite(seconds) || seconds <= 0)
		return error_set(err, ERR_INVALID,
		                 "--timeout takes seconds, such as 2.5, not \"%s\"", timeout);
	session_set_key(job, "timeout", cJSON_CreateNumber(seconds));
	return true;
}

/* Until then, Ctrl-C ends gpuctl at once, as a second one does. */
static void connect_once(struct batch_run *run)
{
	struct sigaction action = {.sa_handler = on_interrupt,
	                           .sa_flags = SA_RESETHAND | SA_RESTART};

	if (run->gpud)
		return;
	sigaction(SIGINT, &action, NULL);
	run->gpud = run->batch->daemon_flags ? session_start(run->batch->daemon_flags)
	                                     : session_open(run->batch->options);
}

static bool start_next(struct batch_run *run)
{
	const struct batch *batch = run->batch;
	struct error err;

	if (run->n_started == MIN(batch->count, run->n_reported + MAX_UNDER_WAY) ||
	    !run->thread_room)
		return false;

	struct slot *slot = allocate(sizeof(*slot));
	struct batch_job *job = &slot->job;
	*slot = (struct slot){.job.index = run->n_started++};
	DL_APPEND(run->under_way, slot);
	error_format(&err, ERR_CANCELLED, "interrupted before it started");
	if (run->is_cancelled || !batch->prepare(batch, job, &err) ||
	    !apply_options(batch->options, job->job, &err)) {
		job->reply = rpc_error_reply(&err);
		gpud_job_free(job->job);
		job->job = NULL;
		return true;
	}
	connect_once(run);
	gpud_job_start(run->gpud, job->job, &job->options);
	slot->has_thread = gpud_job_count_files(job->job) &&
	                   !pthread_create(&slot->thread, NULL, see_through, slot);
	run->thread_room -= slot->has_thread;
	if (!slot->has_thread)
		gpud_job_send(job->job, 0);
	return true;
}

/* Returns whether the job has its reply. */
static bool await(struct slot *slot, int timeout_ms)
{
	uint64_t deadline = monotonic_ns() + timeout_ms * NS_PER_MS;
	struct timespec until = {(time_t)(deadline / NS_PER_S), (long)(deadline % NS_PER_S)};

	if (slot->has_thread)
		return !pthread_clockjoin_np(slot->thread, NULL, CLOCK_MONOTONIC, &until);
	if (slot->job.job && gpud_job_wait(slot->job.job, timeout_ms))
		take_reply(slot);
	return slot->job.reply;
}

static void free_slot(struct slot *slot)
{
	gpud_job_free(slot->job.job);
	free(slot);
}

static void report_oldest(struct batch_run *run)
{
	struct slot *slot = run->under_way;
	bool has_failed = !json_get(slot->job.reply, "result");

	progress_clear(&run->progress);

	int status = run->batch->report(run->batch, &slot->job);
	run->status = run->status ?: status;
	run->n_reported++;
	run->thread_room += slot->has_thread;
	cJSON_Delete(slot->job.reply);
	DL_DELETE(run->under_way, slot);
	if (has_failed)
		DL_APPEND(run->failed, slot);
	else
		free_slot(slot);
}

/* From the back, so that none starts only to be stopped. */
static void cancel_all(struct batch_run *run)
{
	run->is_cancelled = true;
	for (struct slot *slot = run->under_way ? run->under_way->prev : NULL; slot;
	     slot = slot == run->under_way ? NULL : slot->prev)
		if (slot->job.job)
			gpud_job_cancel(slot->job.job);
}

static void show_listing(struct batch_run *run, struct gpud_reply *reply, uint64_t request)
{
	cJSON *listing = session_parse(reply, "result");
	const cJSON *job;

	cJSON_ArrayForEach (job, listing)
		if (json_get_number(job, "request") == (double)request)
			break;
	if (job)
		progress_show_job(&run->progress, run->n_reported, run->batch->count, job);
	else
		progress_show(&run->progress, run->n_reported, run->batch->count, "writing files");
	cJSON_Delete(listing);
	gpud_reply_free(reply);
}

static void update_progress(struct batch_run *run)
{
	uint64_t request = gpud_job_request(run->under_way->job.job);

	if (!run->progress_request && progress_is_due(&run->progress)) {
		if (request)
			run->progress_request = gpud_send(run->gpud, "jobs", NULL);
		else
			progress_show(&run->progress, run->n_reported, run->batch->count,
			              "reading files");
	}

	struct gpud_reply *reply =
	        run->progress_request ? gpud_wait_for(run->gpud, run->progress_request, TICK_MS)
	                              : NULL;
	if (reply) {
		run->progress_request = 0;
		show_listing(run, reply, request);
	}
}

/* Jobs behind a slow one go out as soon as they may. */
static void send_waiting(const struct batch_run *run)
{
	const struct slot *last = run->under_way->prev;

	if (last->job.job && !last->has_thread)
		gpud_job_send(last->job.job, 0);
}

int batch_run(const struct batch *batch)
{
	struct batch_run run = {.batch = batch, .thread_room = get_nprocs() * 3 / 2 + 1};
	struct slot *slot;
	struct slot *next;

	progress_start(&run.progress);
	while (run.n_reported < batch->count) {
		if (!run.is_cancelled &&
		    (interrupted || (batch->has_seen_enough && batch->has_seen_enough(batch))))
			cancel_all(&run);
		if (run.under_way && await(run.under_way, 0)) {
			report_oldest(&run);
		} else if (!start_next(&run)) {
			fflush(stdout);
			send_waiting(&run);
			if (await(run.under_way, TICK_MS))
				report_oldest(&run);
			else
				update_progress(&run);
		}
	}
	fflush(stdout);
	DL_FOREACH_SAFE (run.failed, slot, next)
		free_slot(slot);
	gpud_close(run.gpud);
	return run.status;
}
