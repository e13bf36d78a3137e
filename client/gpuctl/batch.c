#include "client/gpuctl/batch.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>

#include "client/gpuctl/session.h"
#include "client/gpuctl/show.h"

enum { MAX_UNDER_WAY = 64, TICK_MS = 100 };

struct slot {
	struct job_file job;
	uint64_t request;
	cJSON *reply;
};

struct run {
	const struct batch *batch;
	struct client client;
	bool is_connected;
	bool is_broken; /* no more can be sent, for the reason in `failure` */
	struct error failure;
	struct slot slots[MAX_UNDER_WAY];
	size_t n_started;
	size_t n_reported;
	int status;
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(UNUSED int signal)
{
	interrupted = true;
}

static struct slot *slot_at(struct run *run, size_t index)
{
	return &run->slots[index % MAX_UNDER_WAY];
}

static void replace_member(cJSON *object, const char *key, cJSON *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, key);
	cJSON_AddItemToObject(object, key, value);
}

static bool apply_options(const struct options *options, cJSON *job, struct error *err)
{
	const char *timeout = options->values[OPTION_TIMEOUT];
	char *end;

	if (options->values[OPTION_DEVICE])
		replace_member(job, "device", cJSON_CreateString(options->values[OPTION_DEVICE]));
	if (!timeout)
		return true;
	double seconds = strtod(timeout, &end);
	if (*end || !isfinite(seconds) || seconds <= 0)
		return error_set(err, ERR_INVALID,
		                 "--timeout takes seconds, such as 2.5, not \"%s\"", timeout);
	replace_member(job, "timeout", cJSON_CreateNumber(seconds));
	return true;
}

/* The connection is made late, so that a bad file needs no daemon. */
static bool have_connection(struct run *run, struct error *err)
{
	if (!run->is_connected && !run->is_broken) {
		/* Once only: a second Ctrl-C ends gpuctl at once. */
		struct sigaction action = {.sa_handler = on_interrupt,
		                           .sa_flags = SA_RESETHAND | SA_RESTART};

		run->is_connected = session_open(&run->client, run->batch->options, &run->failure);
		run->is_broken = !run->is_connected;
		sigaction(SIGINT, &action, NULL);
	}
	if (run->is_broken)
		*err = run->failure;
	return !run->is_broken;
}

static void start_next(struct run *run)
{
	const struct batch *batch = run->batch;
	size_t index = run->n_started++;
	struct slot *slot = slot_at(run, index);
	struct error err;

	*slot = (struct slot){0};
	if (run->is_broken)
		slot->reply = reply_from_error(&run->failure);
	else if (batch->prepare(batch, index, &slot->job, &err) &&
	         apply_options(batch->options, slot->job.json, &err) &&
	         job_file_resolve(&slot->job, &err) && have_connection(run, &err))
		slot->request = client_send_json(&run->client, "submit", slot->job.json);
	else
		slot->reply = reply_from_error(&err);
}

static void report_finished(struct run *run)
{
	while (run->n_reported < run->n_started && slot_at(run, run->n_reported)->reply) {
		struct slot *slot = slot_at(run, run->n_reported);
		int status = run->batch->report(run->batch, run->n_reported++, slot->reply);

		run->status = run->status ? run->status : status;
		cJSON_Delete(slot->reply);
		job_file_free(&slot->job);
	}
}

static void cancel_all(struct run *run)
{
	run->is_broken = true;
	error_format(&run->failure, ERR_CANCELLED, "interrupted before it started");
	for (size_t i = run->n_started; i-- > run->n_reported;) {
		if (slot_at(run, i)->reply)
			continue;
		cJSON *params = cJSON_CreateObject();
		cJSON_AddNumberToObject(params, "request", (double)slot_at(run, i)->request);
		client_send_json(&run->client, "cancel", params);
		cJSON_Delete(params);
	}
}

static void await_reply(struct run *run)
{
	cJSON *reply = NULL;
	struct error err;

	fflush(stdout);
	enum client_event event = client_receive_json(&run->client, TICK_MS, &reply, &err);
	if (event == CLIENT_FAILED) {
		run->is_broken = true;
		run->failure = err;
	}
	for (size_t i = run->n_reported; i < run->n_started; i++) {
		struct slot *slot = slot_at(run, i);

		if (!slot->reply && event == CLIENT_FAILED) {
			slot->reply = reply_from_error(&err);
		} else if (!slot->reply && reply && slot->request == reply_id(reply)) {
			slot->reply = reply;
			return;
		}
	}
	cJSON_Delete(reply);
}

int batch_run(const struct batch *batch)
{
	struct run run = {.batch = batch};

	while (run.n_reported < batch->count) {
		if (interrupted && !run.is_broken)
			cancel_all(&run);
		if (run.n_started < MIN(batch->count, run.n_reported + MAX_UNDER_WAY))
			start_next(&run);
		else
			await_reply(&run);
		report_finished(&run);
	}
	fflush(stdout);
	if (run.is_connected)
		client_close(&run.client);
	return run.status;
}
