#include "daemon/server/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/server/job.h"
#include "daemon/server/kept.h"
#include "daemon/server/regions.h"
#include "daemon/server/server.h"

/* Past either budget the daemon stops reading, until the client has taken some replies. */
#define MAX_CALLS 4096
#define MAX_HELD_BYTES (128 * MIB)

/* Small enough that one client's burst does not hold up the loop. */
#define READ_SIZE (32 * KIB)
/* What one user's requests may take of a round of the loop, over all their connections. */
#define SLICE_NS NS_PER_MS

/* So many connections past a user's limit are told so in the reply to their first request. */
enum { MAX_SURPLUS = 64 };

/* A client that sends several requests before it reads must get the rest in ahead of an error,
 * or they would pass for sent in knowledge of it. */
enum { QUIET_MS = 10 };

static void connection_release(struct connection *connection)
{
	struct resource *const *tables = connection->resources.tables;

	if (--connection->holders)
		return;
	for (struct resource *resource = tables[RESOURCE_REGION]; resource;
	     resource = resource->hh.next)
		region_drop(connection, resource);
	for (struct resource *resource = tables[RESOURCE_KEPT]; resource;
	     resource = resource->hh.next)
		kept_drop(resource);
	resources_free(&connection->resources);
	for (size_t i = 0; i < ARRAY_LENGTH(connection->arrivals); i++)
		if (connection->arrivals[i].passed.count)
			user_close_passed(connection->user, connection->arrivals[i].passed.fd);
	lines_free(&connection->input);
	outbox_free(&connection->output);
	user_give_back(connection->user, HOLDING_PENDING_BYTES, connection->pending_bytes);
	free(connection->refusal);
	free(connection);
}

static void on_closed(uv_handle_t *poll)
{
	connection_release(poll->data);
}

void connection_close(struct connection *connection)
{
	struct server *server = connection->server;
	struct call *call;
	struct call *next;

	if (connection->fd < 0)
		return;
	uv_close((uv_handle_t *)&connection->poll, on_closed);
	close(connection->fd);
	connection->fd = -1;
	task_cancel(&connection->service);
	DL_DELETE(server->connections, connection);
	user_give_back(connection->user, HOLDING_CONNECTIONS, 1);
	jobs_cancel_all(connection, "its client has gone");
	DL_FOREACH_SAFE (connection->calls, call, next)
		if (call->abandon)
			call->abandon(call);
	server_note_progress(server);
}

bool connection_is_quiet(const struct connection *connection)
{
	return !connection->n_calls && !connection->output.size;
}

static void charge_user(struct connection *connection)
{
	uint64_t bytes =
	        connection->call_bytes + connection->output.size + connection->input.received.size;

	connection->user->holdings[HOLDING_PENDING_BYTES] += bytes - connection->pending_bytes;
	connection->pending_bytes = bytes;
}

/* From half of the user's limit on, a connection has one request at a time. That slows clients
 * that pipeline, well before anybody is refused. */
static bool takes_requests(const struct connection *connection)
{
	const struct user *user = connection->user;

	if (user->holdings[HOLDING_PENDING_BYTES] > user->limits->pending_bytes / 2)
		return connection_is_quiet(connection);
	return !connection->is_parsing && connection->n_calls < MAX_CALLS &&
	       connection->call_bytes + connection->output.size < MAX_HELD_BYTES;
}

static void merge_passed(struct connection *connection, struct passed *kept, struct passed extra)
{
	if (!kept->count) {
		*kept = extra;
		return;
	}
	kept->count += extra.count;
	user_close_passed(connection->user, extra.fd);
}

/* A read that brings descriptors ends within the bytes that they were sent with, but it may start
 * with earlier requests. So they go to the first `attach` in it, or else to its last line. */
struct passed connection_take_passed(struct connection *connection, bool wants_one)
{
	struct arrival *arrivals = connection->arrivals;
	struct passed passed = {.fd = -1};

	while (arrivals->passed.count &&
	       ((wants_one && !passed.count) || arrivals->end <= connection->n_taken)) {
		merge_passed(connection, &passed, arrivals->passed);
		arrivals[0] = arrivals[1];
		arrivals[1] = (struct arrival){0};
	}
	return passed;
}

/* Returns false if there is no whole line. A long one is dropped as soon as it is too long. */
static bool take_request(struct connection *connection)
{
	const struct limits *limits = connection->user->limits;
	const struct bytes *received = &connection->input.received;
	struct error refusal;
	bool has_room = user_has_room(connection->user, HOLDING_PENDING_BYTES, 1, &refusal);
	uint64_t max_length =
	        has_room ? limits->request_bytes : MIN(limits->request_bytes, READ_SIZE);
	char *line;
	size_t length;
	enum line_status status = lines_next(&connection->input, max_length, &line, &length);

	if (status == LINE_INCOMPLETE)
		return false;
	if (length > limits->request_bytes)
		error_format(&refusal, ERR_LIMIT,
		             "the request is over %" PRIu64 " bytes (the limit `request_bytes`)",
		             limits->request_bytes);

	uint64_t offset =
	        connection->n_received - (uint64_t)(received->data + received->size - line);
	connection->n_taken = offset + length + 1;
	call_start(connection, line, length, offset, status == LINE_TOO_LONG ? &refusal : NULL);
	return true;
}

/* Returns whether every whole line has been taken. */
static bool take_requests(struct connection *connection)
{
	struct tasks *tasks = &connection->server->tasks;
	struct user *user = connection->user;

	if (user->round != tasks->round)
		user->spent_ns = 0;
	user->round = tasks->round;
	for (charge_user(connection); takes_requests(connection); charge_user(connection)) {
		uint64_t started_at = monotonic_ns();

		if (user->spent_ns > SLICE_NS) {
			task_defer(tasks, &connection->service);
			break;
		}
		if (!take_request(connection))
			return true;
		user->spent_ns += monotonic_ns() - started_at;
	}
	return false;
}

static int socket_queue(const struct connection *connection, unsigned long which)
{
	int size = 0;

	ioctl(connection->fd, which, &size);
	return size;
}

static void watch_reader(struct connection *connection)
{
	if (!connection->awaits_reader || connection->counts_errors)
		return;

	uint64_t sent = connection->n_received + socket_queue(connection, SIOCINQ);
	if (connection->output.size || socket_queue(connection, SIOCOUTQ)) {
		connection->sent_blind = sent;
	} else {
		connection->awaits_reader = false;
		resources_close_horizons(&connection->resources, connection->sent_blind);
	}
}

static void end_quiet(uv_timer_t *timer)
{
	struct server *server = timer->data;
	struct connection *connection;

	DL_FOREACH (server->connections, connection) {
		if (connection->is_quieted)
			connection_resume(connection);
		connection->is_quieted = false;
	}
}

void connection_await_reader(struct connection *connection)
{
	if (connection->fd >= 0 && !connection->awaits_reader && !connection->counts_errors) {
		connection->is_quieted = true;
		uv_timer_start(&connection->server->quiet, end_quiet, QUIET_MS, 0);
	}
	connection->awaits_reader = true;
}

void connection_note_errors_read(struct connection *connection, uint64_t count, uint64_t offset)
{
	connection->counts_errors = true;
	if (connection->awaits_reader && count >= connection->n_errors_sent) {
		connection->awaits_reader = false;
		resources_close_horizons(&connection->resources, offset);
	}
}

static bool has_replies(const struct connection *connection)
{
	return connection->output.size && !connection->is_quieted;
}

static bool send_replies(struct connection *connection)
{
	if (!has_replies(connection))
		return true;
	watch_reader(connection);
	server_note_progress(connection->server);
	return outbox_send(&connection->output, connection->fd);
}

static bool expects_no_more(const struct connection *connection)
{
	return connection->input_ended || (connection->refusal && connection->n_taken);
}

static void on_socket(uv_poll_t *poll, int status, int events);

static void service(struct task *task)
{
	struct connection *connection = CONTAINER_OF(task, struct connection, service);

	if (!send_replies(connection)) {
		connection_close(connection);
		return;
	}
	bool wants_input = take_requests(connection);
	charge_user(connection);
	if (wants_input && expects_no_more(connection) && connection_is_quiet(connection)) {
		connection_close(connection);
		return;
	}

	/* Watched alone, UV_PRIORITIZED tells a client that has gone from one that only stopped
	 * sending. If the task is due again, it will send what there is without being woken. */
	int events = UV_PRIORITIZED | (wants_input && !connection->input_ended ? UV_READABLE : 0) |
	             (has_replies(connection) && !task->list ? UV_WRITABLE : 0);
	if (events != connection->watched)
		uv_poll_start(&connection->poll, events, on_socket);
	connection->watched = events;
}

static void note_arrival(struct connection *connection, struct passed passed)
{
	struct arrival *arrivals = connection->arrivals;

	/* Reads wait for all whole lines to be taken, so both of these are in the incomplete one.
	 */
	if (arrivals[1].passed.count)
		merge_passed(connection, &arrivals[0].passed, arrivals[1].passed);
	arrivals[arrivals[0].passed.count ? 1 : 0] =
	        (struct arrival){passed, connection->n_received};
}

static bool receive(struct connection *connection)
{
	struct user *user = connection->user;
	char *room = lines_reserve(&connection->input, READ_SIZE);
	struct passed passed;

	watch_reader(connection);
	ssize_t size = user->n_passed < user->limits->descriptors + MAX_CALLS
	                       ? socket_receive(connection->fd, room, READ_SIZE, &passed)
	                       : socket_receive_refusing(connection->fd, room, READ_SIZE, &passed);
	if (size < 0)
		return errno == EAGAIN || errno == EINTR;
	user->n_passed += passed.fd >= 0;
	lines_commit(&connection->input, (size_t)size);
	connection->n_received += (size_t)size;
	if (passed.count)
		note_arrival(connection, passed);
	if (size == 0) {
		lines_finish(&connection->input);
		connection->n_received++;
		connection->input_ended = true;
	}
	return true;
}

static void on_socket(uv_poll_t *poll, int status, int events)
{
	struct connection *connection = poll->data;

	supervisor_stay_awake(&connection->server->supervisor);
	if (status < 0 || (events & UV_PRIORITIZED) ||
	    ((events & UV_READABLE) && !receive(connection)))
		connection_close(connection);
	else
		connection_resume(connection);
}

void connection_resume(struct connection *connection)
{
	if (connection->fd >= 0)
		task_schedule(&connection->server->tasks, &connection->service);
}

static bool is_welcome(const struct server *server, const struct user *user, struct error *refusal)
{
	if (user->uid != geteuid() && !server->is_confined)
		return error_set(refusal, ERR_DENIED,
		                 "this daemon serves only its own user, since %s",
		                 server->why_unconfined.message);
	return user_has_room(user, HOLDING_CONNECTIONS, 1, refusal);
}

bool connection_open(struct server *server, int fd)
{
	struct error refusal;
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)})) {
		close(fd);
		return false;
	}
	fcntl(fd, F_SETFD, FD_CLOEXEC);

	struct user *user =
	        users_get(&server->users, peer.uid, &server->options->limits, &server->loop);
	struct connection *connection = allocate(sizeof(*connection));
	*connection = (struct connection){
	        .server = server,
	        .fd = fd,
	        .id = ++server->last_id,
	        .user = user,
	        .service.run = service,
	        .holders = 1,
	};
	if (!is_welcome(server, user, &refusal))
		connection->refusal = memcpy(allocate(sizeof(refusal)), &refusal, sizeof(refusal));
	uv_poll_init(&server->loop, &connection->poll, fd);
	connection->poll.data = connection;
	DL_APPEND(server->connections, connection);
	connection_resume(connection);
	if (++user->holdings[HOLDING_CONNECTIONS] > user->limits->connections + MAX_SURPLUS) {
		call_start(connection, (char[]){""}, 0, 0, &refusal);
		send_replies(connection);
		connection_close(connection);
	}
	return true;
}

void connection_begin_call(struct connection *connection, struct call *call)
{
	DL_APPEND(connection->calls, call);
	connection->holders++;
	connection->n_calls++;
}

void connection_reply(struct connection *connection, struct bytes *reply)
{
	if (connection->fd >= 0)
		outbox_add(&connection->output, reply);
	bytes_clear(reply);
	connection_resume(connection);
}

void connection_end_call(struct connection *connection, struct call *call)
{
	DL_DELETE(connection->calls, call);
	connection->n_calls--;
	charge_user(connection);
	connection_resume(connection);
	connection_release(connection);
}
