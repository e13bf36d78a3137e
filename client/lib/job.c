/* A job goes: made -> started -> planned -> staged -> sent -> answered -> done.
 *
 *   started   it waits for the earlier jobs that write what it uses, and then opens its files
 *   planned   it waits for room, takes its segments, and copies its inputs into them
 *   staged    it waits for its turn, and is checked against the failures before it
 *   sent      the daemon has it
 *   answered  it has succeeded, and its outputs are being written
 *
 * No thread runs for this. Whoever waits for a job moves it on, or else the job that holds it up.
 * Reading and writing happen without the lock, while the job is marked as busy.
 *
 * A job that fails before it is sent still waits for its turn. Failures then come in order, and a
 * file that is missing because an earlier job failed is reported as that. Only a cancel ends it at
 * once. */
#include "client/lib/job.h"

#include "client/lib/dispatch.h"
#include "client/lib/job_files.h"
#include "client/lib/job_text.h"
#include "client/lib/order.h"
#include "protocol/job_keys.h"

/* The daemon does not say when it has made room in the channel. */
#define ROOM_POLL_NS (200 * NS_PER_US)

/* What has come of trying to move a job on. */
struct progress {
	enum { MOVED, AWAITS_JOB, AWAITS_THREAD, AWAITS_DAEMON, AWAITS_ROOM } kind;
	struct gpud_job *job;
};

static const struct progress moved = {MOVED, NULL};
static const struct progress awaits_daemon = {AWAITS_DAEMON, NULL};

static struct progress awaits(struct gpud_job *earlier)
{
	return (struct progress){AWAITS_JOB, earlier};
}

static void begin_work(struct gpud_job *job)
{
	job->is_busy = true;
	connection_unlock(&job->gpud->connection);
}

static void end_work(struct gpud_job *job)
{
	connection_lock(&job->gpud->connection);
	job->is_busy = false;
	connection_wake(&job->gpud->connection);
}

static void give_segments(struct gpud_job *job)
{
	for (size_t i = 0; i < N_SEGMENTS; i++) {
		staging_give(&job->gpud->staging, job->transfers.segments[i]);
		job->transfers.segments[i] = NULL;
	}
}

static void end(struct gpud_job *job)
{
	struct gpud *gpud = job->gpud;
	bool is_first = gpud->unfinished == job;

	gpud->n_under_way -= job->state >= JOB_SENT;
	order_leave(gpud, job);
	connection_forget(&gpud->connection, &job->check);
	give_segments(job);
	job_files_close(job);
	job->failure.is_unparsed &= !(job->options.flags & GPUD_JOB_TRIAL);
	if (job->reply->has_failed && !job->is_acknowledged)
		failures_add(&gpud->failures, &job->failure, job->reply);
	else if (!job->reply->has_failed && (gpud->failures.list || !is_first))
		failures_note_success(&gpud->failures, &job->uses, job->number);
	if (!gpud->unfinished)
		failures_rest(&gpud->failures);
	if (!job->on_done) {
		job->state = JOB_DONE;
		return;
	}
	job->on_done(job);
	job_destroy(job);
}

static bool plan(struct gpud_job *job, struct error *err)
{
	return transfers_plan(&job->transfers, job_json(job), &job->arguments,
	                      job->options.allocate, &job->file.arena, err);
}

void job_start(struct gpud *gpud, struct gpud_job *job)
{
	struct error err;

	job->failure.name = job->path;
	job->failure.uses = &job->uses;
	if (!job->is_unordered)
		uses_list(&job->uses, job_json(job), &job->arguments, &job->file);
	if (job->description && !plan(job, &err))
		job_note_failure(job, &err);
	/* The daemon would say so too, but the job may fail before it is sent. */
	if (job->path && !job->reply)
		job->failure.is_unparsed = !job_has_plain_outputs(job->file.json);
	connection_lock(&gpud->connection);
	order_enter(gpud, job);
	job->state = JOB_STARTED;
	connection_unlock(&gpud->connection);
}

void gpud_job_start(struct gpud *gpud, struct gpud_job *job, const struct gpud_job_options *options)
{
	if (options)
		job->options = *options;
	job_settle_json(gpud, job);
	job_start(gpud, job);
}

static struct progress open_files(struct gpud_job *job)
{
	struct gpud_job *earlier = order_before_reading(job);
	struct error err;

	if (earlier)
		return awaits(earlier);
	if (!job->reply && !job->description) {
		begin_work(job);
		bool ok = job_files_open(job, &err) && plan(job, &err);
		end_work(job);
		if (!ok)
			job_note_failure(job, &err);
	}
	job->state = JOB_PLANNED;
	return moved;
}

/* Pinned memory only saves time. If the daemon allows no more, the pool gives way, and then the
 * job does without. */
static void note_refusal(struct gpud_job *job, const struct segment *segment)
{
	const struct gpud_reply *refusal = segment->attachment.reply;
	bool is_limit = reply_failed_as(refusal, ERR_LIMIT);

	if (is_limit && staging_trim(&job->gpud->staging))
		return;
	if (is_limit && segment->device == HOST && segment->is_pinned)
		job->was_refused_pinning = true;
	else
		job->reply = reply_copy(refusal);
}

static struct progress take_segment(struct gpud_job *job, size_t index)
{
	struct transfers *transfers = &job->transfers;
	struct segment **segment = &transfers->segments[index];
	struct error err;

	if (!*segment)
		*segment = staging_take(&job->gpud->staging,
		                        index == SEGMENT_HOST ? HOST : transfers->device,
		                        transfers->segment_bytes[index],
		                        index != SEGMENT_HOST || !job->was_refused_pinning, &err);
	if (!*segment) {
		job_note_failure(job, &err);
	} else if (!(*segment)->attachment.reply) {
		return awaits_daemon;
	} else if ((*segment)->attachment.reply->has_failed) {
		note_refusal(job, *segment);
		give_segments(job);
	}
	return moved;
}

static struct progress stage(struct gpud_job *job)
{
	struct transfers *transfers = &job->transfers;
	struct gpud_job *earlier = job->reply ? NULL : order_before_staging(job);
	bool has_work = transfers->n_memfds;
	struct error err;

	if (earlier)
		return awaits(earlier);
	for (size_t i = 0; !job->reply && i < N_SEGMENTS; i++) {
		const struct segment *segment = transfers->segments[i];

		has_work |= transfers->segment_bytes[i];
		if (transfers->segment_bytes[i] && !(segment && segment->attachment.reply &&
		                                     !segment->attachment.reply->has_failed))
			return take_segment(job, i);
	}
	if (!job->reply && has_work) {
		begin_work(job);
		bool ok = transfers_stage(transfers, &job->file.arena, &err);
		end_work(job);
		if (!ok)
			job_note_failure(job, &err);
	}
	job->state = JOB_STAGED;
	return moved;
}

static void write_outputs(struct gpud_job *job, struct span framed)
{
	struct error err;

	if (!transfers_finish(&job->transfers, job->reply, framed, &job->options, &job->file.arena,
	                      &err) ||
	    !job_files_finish(job, &err))
		reply_fail(job->reply, &err);
}

static void on_reply(void *context, struct gpud_reply *reply, struct span framed)
{
	struct gpud_job *job = context;

	job->gpud->n_cancelling -= job->is_cancelled;
	job->failure.is_unparsed =
	        reply->has_failed && gpud_reply_json(reply, "error.data.all_unwritten");
	job->reply = job_files_explain(job, reply);
	if (!job->reply->has_failed && job->description)
		job->description->is_sound = true;
	if (job->reply->has_failed || !(job->transfers.has_outputs || job->file.files)) {
		end(job);
	} else if (job->on_done) {
		/* Nobody will wait for it. If it was freed, its arrays may be gone. */
		if (!job->is_cancelled)
			write_outputs(job, framed);
		end(job);
	} else {
		job->framed = (struct span){arena_copy(&job->file.arena, framed.data, framed.size),
		                            framed.size};
		job->state = JOB_ANSWERED;
	}
}

/* Whether it is known which of the jobs sent so far did not parse. If not, asks the daemon
 * anything: it refuses such a job before it looks at the next request. */
static bool knows_unparsed(struct gpud *gpud)
{
	if (gpud->roll_call.reply)
		connection_forget(&gpud->connection, &gpud->roll_call);
	if (gpud->has_unchecked && gpud->n_under_way && !gpud->roll_call.id) {
		connection_ask(&gpud->connection, &gpud->roll_call, "status", NULL);
		gpud->has_unchecked = false;
	}
	return !gpud->roll_call.id || gpud->roll_call.reply;
}

/* Whether the check is over. What is `lost` is not this job's mistake, and shows when it runs. */
static bool check(struct gpud_job *job)
{
	if (!job->check.id && !description_accepts(job->description, &job->arguments))
		dispatch_check(job);

	const struct gpud_reply *reply = job->check.reply;
	if (reply && !reply->has_failed)
		description_note_accepted(job->description, &job->arguments);
	else if (reply && !reply_failed_as(reply, ERR_LOST))
		job->reply = reply_copy(reply);
	return reply || !job->check.id;
}

static struct progress fail_unsent(struct gpud_job *job, const struct error *err)
{
	gpud_reply_free(job->reply);
	job->reply = reply_refuse(err);
	end(job);
	return moved;
}

static struct progress send(struct gpud_job *job)
{
	struct gpud *gpud = job->gpud;
	struct gpud_job *earlier = order_before_sending(job);
	struct error err;

	if (earlier)
		return awaits(earlier);
	if (job->uses.reads_files && !knows_unparsed(gpud))
		return awaits_daemon;

	const struct use *stale = failures_find_stale(&gpud->failures, &job->uses, &err);
	if (stale)
		return (earlier = order_find_writer(job, stale)) ? awaits(earlier)
		                                                 : fail_unsent(job, &err);
	if (!job->reply && job->options.flags & GPUD_JOB_CHECK && job->description &&
	    !job->is_checked && !(job->is_checked = check(job)))
		return awaits_daemon;
	if (job->reply) {
		end(job);
		return moved;
	}

	enum dispatch dispatch = dispatch_prepare(job);
	if (dispatch != DISPATCH_READY)
		return (struct progress){
		        dispatch == DISPATCH_AWAITS_ROOM ? AWAITS_ROOM : AWAITS_DAEMON, NULL};
	if (gpud->connection.has_failed)
		return fail_unsent(job, &gpud->connection.failure);
	gpud->next_to_send = job->next;
	gpud->n_under_way++;
	job->request = dispatch_send(job, (struct receiver){on_reply, job});
	job->state = JOB_SENT;
	return moved;
}

static struct progress finish(struct gpud_job *job)
{
	begin_work(job);
	write_outputs(job, job->framed);
	end_work(job);
	end(job);
	return moved;
}

static struct progress fail_cancelled(struct gpud_job *job)
{
	struct error err;

	error_format(&err, ERR_CANCELLED, "cancelled before it started");
	return fail_unsent(job, &err);
}

static struct progress step(struct gpud_job *job)
{
	if (job->is_busy)
		return (struct progress){AWAITS_THREAD, NULL};
	if (job->is_cancelled && job->state < JOB_SENT)
		return fail_cancelled(job);
	switch ((enum job_state)job->state) {
	case JOB_STARTED:
		return open_files(job);
	case JOB_PLANNED:
		return stage(job);
	case JOB_STAGED:
		return send(job);
	case JOB_ANSWERED:
		return finish(job);
	default:
		return awaits_daemon;
	}
}

bool job_drive(struct gpud_job *job, enum job_state goal, uint64_t deadline)
{
	struct connection *connection = &job->gpud->connection;

	while (job->state < goal) {
		struct progress progress = step(job);

		while (progress.kind == AWAITS_JOB)
			progress = step(progress.job);
		if (progress.kind == AWAITS_ROOM)
			connection_await(connection, MIN(deadline, monotonic_ns() + ROOM_POLL_NS));
		if ((progress.kind == AWAITS_ROOM && monotonic_ns() >= deadline) ||
		    (progress.kind == AWAITS_THREAD &&
		     !connection_await_thread(connection, deadline)) ||
		    (progress.kind == AWAITS_DAEMON && !connection_await(connection, deadline)))
			return job->state >= goal;
	}
	return true;
}

int gpud_job_send(struct gpud_job *job, int timeout_ms)
{
	struct connection *connection = &job->gpud->connection;
	uint64_t deadline = connection_deadline(timeout_ms);

	connection_lock(connection);
	bool ok = job_drive(job, JOB_SENT, deadline);
	while (ok && job->state == JOB_SENT && connection->client.output.size)
		ok = connection_await(connection, deadline);
	connection_collect(connection);
	connection_unlock(connection);
	return ok;
}

int gpud_job_wait(struct gpud_job *job, int timeout_ms)
{
	struct connection *connection = &job->gpud->connection;

	connection_lock(connection);
	bool ok = job_drive(job, JOB_DONE, connection_deadline(timeout_ms));
	connection_unlock(connection);
	return ok;
}

uint64_t gpud_job_request(const struct gpud_job *job)
{
	return job->state >= JOB_SENT ? job->request : 0;
}

size_t gpud_job_count_files(const struct gpud_job *job)
{
	return job->uses.n_files;
}

struct gpud_reply *gpud_job_reply(const struct gpud_job *job)
{
	return job->state == JOB_DONE ? job->reply : NULL;
}

static void acknowledge(struct gpud_job *job)
{
	job->is_acknowledged = true;
	failures_remove(&job->gpud->failures, &job->failure);
}

void gpud_job_acknowledge(struct gpud_job *job)
{
	connection_lock(&job->gpud->connection);
	acknowledge(job);
	connection_unlock(&job->gpud->connection);
}

/* Whoever cancels a job knows that it may write nothing. */
static void cancel(struct gpud_job *job)
{
	if (job->is_cancelled || job->state > JOB_SENT)
		return;
	acknowledge(job);
	job->is_cancelled = true;
	if (job->state == JOB_SENT) {
		cJSON *params = cJSON_CreateObject();

		job->gpud->n_cancelling++;
		cJSON_AddNumberToObject(params, "request", (double)job->request);
		connection_tell(&job->gpud->connection, "cancel", params);
	} else if (!job->is_busy) {
		fail_cancelled(job);
		connection_wake(&job->gpud->connection);
	}
}

void gpud_job_cancel(struct gpud_job *job)
{
	connection_lock(&job->gpud->connection);
	cancel(job);
	connection_unlock(&job->gpud->connection);
}

static void do_nothing(UNUSED struct gpud_job *job)
{
}

void gpud_job_free(struct gpud_job *job)
{
	struct connection *connection = job && job->gpud ? &job->gpud->connection : NULL;

	if (connection) {
		connection_lock(connection);
		while (job->is_busy)
			connection_await_thread(connection, NO_DEADLINE);
		acknowledge(job);
		cancel(job);
		if (job->state == JOB_ANSWERED)
			fail_cancelled(job);
		if (job->state == JOB_SENT) {
			job->on_done = do_nothing;
			job = NULL;
		}
		connection_unlock(connection);
	}
	if (job)
		job_destroy(job);
}
