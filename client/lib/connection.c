#include "client/lib/connection.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#include "client/lib/json_text.h"
#include "client/lib/memfd.h"
#include "protocol/frames.h"

/* While frames are awaited, the socket is looked at this often, for errors and other replies. */
#define LOOK_NS (50 * NS_PER_US)
/* A thread that only waits to send does not see the reader's work, so it looks this often. */
#define FLUSH_NS (10 * NS_PER_MS)

void connection_init(struct connection *connection)
{
	pthread_mutex_init(&connection->lock, NULL);
	pthread_cond_init(&connection->changed, NULL);
	connection->has_failed = connection->client.fd < 0;
}

static void put(struct gpud_reply **table, struct gpud_reply *reply)
{
	HASH_ADD(hh, *table, id, sizeof(reply->id), reply);
}

struct gpud_reply *connection_find(struct gpud_reply *table, uint64_t id)
{
	struct gpud_reply *reply;

	HASH_FIND(hh, table, &id, sizeof(id), reply);
	return reply;
}

static struct gpud_reply *take(struct gpud_reply **table, struct gpud_reply *reply)
{
	HASH_DEL(*table, reply);
	return reply;
}

static void arrive(struct connection *connection, struct gpud_reply *reply, struct span outputs)
{
	take(&connection->awaited, reply);
	connection->n_framed -= reply->is_framed;
	connection->n_promised -= reply->is_promised;
	if (reply->receiver.take)
		reply->receiver.take(reply->receiver.context, reply, outputs);
	else
		gpud_reply_free(reply);
}

static void fail_awaited(struct connection *connection)
{
	while (connection->awaited) {
		if (!connection->awaited->json)
			reply_fail(connection->awaited, &connection->failure);
		arrive(connection, connection->awaited, (struct span){0});
	}
}

void connection_fail(struct connection *connection, const struct error *reason)
{
	if (!connection->has_failed)
		connection->failure = *reason;
	connection->has_failed = true;
	client_hang_up(&connection->client);
	fail_awaited(connection);
	connection_wake(connection);
}

void connection_free(struct connection *connection)
{
	client_close(&connection->client);
	inputs_free(&connection->inputs);
	channel_close(&connection->channel);
	if (connection->rings)
		munmap(connection->rings, sizeof(*connection->rings));
	gpud_reply_free(connection->opening.reply);
	while (connection->arrived)
		gpud_reply_free(take(&connection->arrived, connection->arrived));
}

/* Sending. */

static uint64_t expect(struct connection *connection, struct gpud_reply *reply, uint64_t id,
                       struct receiver receiver)
{
	reply->id = id;
	reply->receiver = receiver;
	put(&connection->awaited, reply);
	connection->n_framed += reply->is_framed;
	if (connection->has_failed)
		fail_awaited(connection);
	return id;
}

uint64_t connection_send(struct connection *connection, const struct request *request)
{
	struct gpud_reply *reply =
	        request->refusal ? reply_refuse(request->refusal) : reply_create();
	const char *method = request->refusal ? "" : request->method ?: "";
	struct client *client = &connection->client;

	reply->brings_descriptor = !strcmp(method, "export");
	if (connection->has_failed)
		return expect(connection, reply, ++client->last_id, request->receiver);

	char *text = request->params ? json_to_text(request->params) : NULL;
	uint64_t id = client_send(client, method, (struct span){text, text ? strlen(text) : 0},
	                          request->errors_read);
	free(text);
	client_flush(client);
	return expect(connection, reply, id, request->receiver);
}

bool connection_pass(struct connection *connection, int fd, struct error *err)
{
	return connection->has_failed || client_pass(&connection->client, fd, err);
}

static void answer(void *question, struct gpud_reply *reply, UNUSED struct span outputs)
{
	((struct question *)question)->reply = reply;
}

void connection_ask(struct connection *connection, struct question *question, const char *method,
                    cJSON *params)
{
	question->id =
	        connection_send(connection, &(struct request){method, params, ALL_ERRORS,
	                                                      .receiver = {answer, question}});
	cJSON_Delete(params);
}

void connection_tell(struct connection *connection, const char *method, cJSON *params)
{
	connection_send(connection, &(struct request){method, params, .errors_read = ALL_ERRORS});
	cJSON_Delete(params);
}

void connection_forget(struct connection *connection, struct question *question)
{
	struct gpud_reply *awaited =
	        question->id ? connection_find(connection->awaited, question->id) : NULL;

	if (awaited)
		awaited->receiver.take = NULL;
	gpud_reply_free(question->reply);
	*question = (struct question){0};
}

cJSON *connection_params(const char *key, const char *value)
{
	cJSON *params = cJSON_CreateObject();

	cJSON_AddStringToObject(params, key, value);
	return params;
}

/* Replies for the library's caller. */

/* The count covers the first so many errors, so it stops at one that is untaken, even if later ones
 * have been taken. */
uint64_t connection_errors_read(const struct connection *connection)
{
	return connection->untaken_errors ? connection->untaken_errors->error - 1
	                                  : connection->n_errors;
}

void connection_promise(struct connection *connection, uint64_t id)
{
	struct gpud_reply *reply = connection_find(connection->awaited, id);

	if (reply) {
		reply->is_promised = true;
		connection->n_promised++;
	}
}

void connection_deliver(void *context, struct gpud_reply *reply, UNUSED struct span outputs)
{
	struct connection *connection = context;

	if (reply->is_discarded) {
		gpud_reply_free(reply);
		return;
	}
	if (reply->error)
		DL_APPEND(connection->untaken_errors, reply);
	put(&connection->arrived, reply);
}

struct gpud_reply *connection_hand_over(struct connection *connection, struct gpud_reply *reply)
{
	if (reply && reply->error)
		DL_DELETE(connection->untaken_errors, reply);
	return reply ? take(&connection->arrived, reply) : NULL;
}

/* The channel. */

static void wake_daemon(struct channel *channel)
{
	client_wake_daemon(&CONTAINER_OF(channel, struct connection, channel)->client);
}

static bool pass_rings(struct connection *connection, struct error *err)
{
	int fd = memfd_make("gpud-channel", sizeof(struct rings), true, err);

	if (fd < 0)
		return false;

	void *rings = mmap(NULL, sizeof(struct rings), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	bool ok = rings != MAP_FAILED ||
	          error_set(err, ERR_OUT_OF_MEMORY, "cannot map memory to share: %m");
	if (ok) {
		connection->rings = rings;
		channel_open(&connection->channel, rings, false, wake_daemon);
	}
	ok = ok && connection_pass(connection, fd, err);
	close(fd);
	return ok;
}

const struct question *connection_open_channel(struct connection *connection)
{
	struct question *opening = &connection->opening;
	struct error err;

	if (opening->id || opening->reply)
		return opening;
	if (pass_rings(connection, &err)) {
		cJSON *params = cJSON_CreateObject();

		cJSON_AddNumberToObject(params, "version", FRAME_VERSION);
		connection_ask(connection, opening, "channel", params);
	} else {
		opening->reply = reply_refuse(&err);
	}
	return opening;
}

void connection_begin_frame(const struct connection *connection, struct bytes *frame,
                            const char *job, uint64_t errors_read)
{
	const struct client *client = &connection->client;

	bytes_clear(frame);
	frame_put_run(frame,
	              &(struct run_frame){client->last_id + 1, client->n_lines, errors_read, job});
}

uint64_t connection_send_frame(struct connection *connection, struct span frame,
                               struct receiver receiver)
{
	struct gpud_reply *reply = reply_create();

	reply->is_framed = true;
	if (!connection->has_failed)
		channel_send(&connection->channel, FRAME_RUN, (struct span){0}, frame);
	return expect(connection, reply, ++connection->client.last_id, receiver);
}

/* Receiving. */

static struct gpud_reply *find_request(const struct connection *connection, const cJSON *json)
{
	double id = json_get_number(json, "id");
	bool is_reply = json_get(json, "result") || json_get(json, "error");

	return is_reply && id >= 1 && id <= (double)connection->client.last_id
	               ? connection_find(connection->awaited, (uint64_t)id)
	               : NULL;
}

static bool explain_stray(const cJSON *json, struct error *err)
{
	const cJSON *error = json_get(json, "error");

	if (error && cJSON_IsNull(json_get(json, "id")))
		return error_set(err, rpc_error_kind(error),
		                 "the daemon refused the connection: %s",
		                 json_text(error, "message"));
	return error_set(err, ERR_INTERNAL, "what answers on that socket is not gpud");
}

static bool accept_line(struct connection *connection, char *line, size_t length, struct error *err)
{
	char *copy = string_copy(line);
	cJSON *json = json_from_line(line, length, err);
	struct gpud_reply *reply = find_request(connection, json);
	bool has_failed = !json_get(json, "result");
	bool ok = reply || explain_stray(json, err);

	if (!reply || reply->json) {
		cJSON_Delete(json);
		free(copy);
	} else {
		reply->json = json;
		reply->line = copy;
		reply->has_failed = has_failed;
	}
	if (!ok)
		return false;
	if (has_failed) {
		reply->error = ++connection->n_errors;
		inputs_note_failure(&connection->inputs, reply->id);
	} else if (reply->brings_descriptor) {
		reply->fd = client_take_descriptor(&connection->client);
	}
	arrive(connection, reply, (struct span){0});
	return true;
}

static bool accept_result(struct connection *connection, struct message message)
{
	struct result_frame result;
	bool is_result = message.type == FRAME_RESULT && frame_get_result(message.body, &result);
	struct gpud_reply *reply =
	        is_result ? connection_find(connection->awaited, result.id) : NULL;

	if (!reply || !reply->is_framed)
		return false;
	reply->line = string_copy(result.reply.data);
	arrive(connection, reply, result.outputs);
	return true;
}

/* These two return whether anything has come of it. */
static bool take_frame(struct connection *connection)
{
	struct message message;
	enum channel_status status = connection->n_framed ? CHANNEL_PARTIAL : CHANNEL_IDLE;
	struct error err;

	while (status == CHANNEL_PARTIAL)
		status = channel_receive(&connection->channel, SIZE_MAX / 2, &message);
	if (status == CHANNEL_IDLE)
		return false;
	if (status == CHANNEL_CORRUPT || !accept_result(connection, message)) {
		error_format(&err, ERR_INTERNAL, "the daemon sent a malformed result");
		connection_fail(connection, &err);
	}
	return true;
}

static bool take_line(struct connection *connection)
{
	struct error err;
	char *line;
	size_t length;

	client_flush(&connection->client);

	enum client_event event = client_receive(&connection->client, &line, &length, &err);
	if (event == CLIENT_NOTHING)
		return false;
	if (event == CLIENT_REPLY && accept_line(connection, line, length, &err))
		return true;
	/* A daemon that has gone may have left results in the channel. */
	while (take_frame(connection))
		continue;
	connection_fail(connection, &err);
	return true;
}

void connection_collect(struct connection *connection)
{
	while (!connection->has_reader && take_frame(connection))
		continue;
}

/* Waiting. */

uint64_t connection_deadline(int timeout_ms)
{
	return timeout_ms < 0 ? NO_DEADLINE : monotonic_ns() + timeout_ms * NS_PER_MS;
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
}

static bool poll_socket(struct connection *connection, short events, uint64_t deadline)
{
	struct pollfd socket = {connection->client.fd, events, 0};
	uint64_t now = monotonic_ns();
	struct timespec timeout = timespec_of(deadline - MIN(now, deadline));

	connection_unlock(connection);
	int count = ppoll(&socket, 1, deadline == NO_DEADLINE ? NULL : &timeout, NULL);
	connection_lock(connection);
	return count > 0;
}

/* Polls the channel for a moment. Returns whether anything has come of it. */
static bool spin(struct connection *connection, uint64_t deadline)
{
	for (uint64_t now = monotonic_ns(), began_at = now;; now = monotonic_ns()) {
		if (take_frame(connection))
			return true;
		if (now - connection->looked_at > LOOK_NS) {
			connection->looked_at = now;
			if (take_line(connection))
				return true;
		}
		if (now >= MIN(deadline, began_at + CHANNEL_POLL_NS))
			return false;
		/* The daemon or the runner may be waiting for this core. */
		connection_unlock(connection);
		sched_yield();
		connection_lock(connection);
	}
}

/* After this has returned false, the daemon will wake the socket, even for a frame that another
 * thread has yet to send. */
static bool read_for_all(struct connection *connection, uint64_t deadline)
{
	if (connection->n_framed && spin(connection, deadline))
		return true;

	bool is_sending = connection->client.output.size;
	if (take_line(connection) || is_sending != !!connection->client.output.size)
		return true;
	if (connection->rings && !channel_prepare_sleep(&connection->channel) &&
	    take_frame(connection))
		return true;
	return poll_socket(connection, client_events(&connection->client), deadline);
}

bool connection_await(struct connection *connection, uint64_t deadline)
{
	if (connection->has_failed)
		return false;
	if (connection->has_reader && connection->client.output.size) {
		poll_socket(connection, POLLOUT, MIN(deadline, monotonic_ns() + FLUSH_NS));
		client_flush(&connection->client);
		return monotonic_ns() < deadline;
	}
	if (connection->has_reader)
		return connection_await_thread(connection, deadline);
	connection->has_reader = true;
	bool ok = read_for_all(connection, deadline);
	connection->has_reader = false;
	connection_wake(connection);
	return ok;
}

bool connection_await_thread(struct connection *connection, uint64_t deadline)
{
	struct timespec until = timespec_of(deadline);

	return !pthread_cond_clockwait(&connection->changed, &connection->lock, CLOCK_MONOTONIC,
	                               &until);
}

void connection_wake(struct connection *connection)
{
	pthread_cond_broadcast(&connection->changed);
}
