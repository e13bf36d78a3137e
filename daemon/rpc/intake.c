#include "daemon/rpc/intake.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/rpc/request.h"

/* Past either budget the daemon stops reading, until the client has taken some replies. */
#define MAX_CALLS 4096
#define MAX_HELD_BYTES (128 * MIB)

/* Small enough that one client's burst does not hold up the loop. */
#define READ_SIZE (32 * KIB)
/* What all of one user's connections may take of a round of the loop. */
#define SLICE_NS NS_PER_MS

/* A burst of frames is taken a part at a time. Its first runs then end while they are still in the
 * CPU's cache, and the later ones reuse their memory. */
enum { FRAMES_A_ROUND = 32 };

/* So many connections past a user's limit are told so in the reply to their first request. */
enum { MAX_SURPLUS = 64 };

static void on_closed(uv_handle_t *poll)
{
	connection_release(poll->data);
}

void intake_close(struct connection *connection)
{
	struct rpc *rpc = connection->rpc;

	if (connection->fd < 0)
		return;
	uv_close((uv_handle_t *)&connection->poll, on_closed);
	close(connection->fd);
	connection->fd = -1;
	task_cancel(&connection->service);
	if (connection->frames)
		poller_remove(rpc->poller, &connection->frames->polled);
	DL_DELETE(rpc->connections, connection);
	user_give_back(connection->user, HOLDING_CONNECTIONS, 1);

	/* Newest first, so that a runner does not start one job while the one before it is
	 * cancelled. */
	for (struct call *call = connection->calls ? connection->calls->prev : NULL, *older; call;
	     call = older) {
		older = call == connection->calls ? NULL : call->prev;
		if (call->abandon)
			call->abandon(call);
	}
	rpc_note_progress(rpc);
}

static bool takes_requests(const struct connection *connection)
{
	if (connection_is_throttled(connection))
		return connection_is_quiet(connection);
	return !connection->is_parsing && connection->n_calls < MAX_CALLS &&
	       connection->call_bytes + connection_unsent(connection) < MAX_HELD_BYTES;
}

/* Returns false if there is no whole line. A long one is dropped as soon as it is too long. */
static bool take_line(struct connection *connection)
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
	connection->n_lines++;
	request_start(connection, line, length, status == LINE_TOO_LONG ? &refusal : NULL);
	return true;
}

/* Returns false if there is none, or if lines that were sent before it are still to come. A client
 * that sends nonsense here is hung up on, as there is no request to answer. */
static bool take_frame(struct connection *connection)
{
	struct frame_channel *frames = connection->frames;
	struct message message = {FRAME_RUN, frames->frame};
	enum channel_status status = CHANNEL_MESSAGE;

	if (!message.body.data)
		status = channel_receive(&frames->channel, MAX_RUN_FRAME_BYTES, &message);
	/* The rest may be in the ring, past what had been seen of it. */
	if (status == CHANNEL_PARTIAL)
		status = channel_receive(&frames->channel, MAX_RUN_FRAME_BYTES, &message);
	frames->is_awaited = status == CHANNEL_IDLE || status == CHANNEL_PARTIAL;
	if (frames->is_awaited)
		return false;

	struct wire_reader in = {message.body,
	                         status == CHANNEL_CORRUPT || message.type != FRAME_RUN};
	struct run_frame frame = frame_get_run(&in);
	connection->has_hung_up |= in.failed;
	frames->frame = frame.n_lines > connection->n_lines ? message.body : (struct span){0};
	if (in.failed || frames->frame.data)
		return false;
	request_start_frame(connection, &frame, in);
	return true;
}

static bool has_only_frames(const struct connection *connection)
{
	return connection->frames && !connection->input_ended &&
	       connection->input.start == connection->input.received.size;
}

/* Returns whether every whole line has been taken. */
static bool take_requests(struct connection *connection, uint64_t deadline)
{
	size_t n_taken = 0;

	if (connection->frames)
		connection->frames->is_awaited = false;
	for (connection_charge(connection); takes_requests(connection);
	     connection_charge(connection)) {
		if (!(connection->frames && take_frame(connection)) && !take_line(connection))
			return true;
		if (monotonic_ns() > deadline) {
			task_defer(connection->rpc->tasks, &connection->service);
			break;
		}
		if (++n_taken >= FRAMES_A_ROUND && has_only_frames(connection)) {
			task_defer(connection->rpc->tasks, &connection->service);
			return true;
		}
	}
	return false;
}

static bool receive(struct connection *connection)
{
	struct user *user = connection->user;
	struct passed passed;

	if (!connection->is_readable)
		return true;
	connection->is_readable = false;

	char *room = lines_reserve(&connection->input, READ_SIZE);
	ssize_t size = user->n_passed < user->limits->descriptors + MAX_CALLS
	                       ? socket_receive(connection->fd, room, READ_SIZE, &passed)
	                       : socket_receive_refusing(connection->fd, room, READ_SIZE, &passed);
	if (size < 0)
		return errno == EAGAIN || errno == EINTR;
	user->n_passed += passed.fd >= 0;
	lines_commit(&connection->input, (size_t)size);
	connection->n_received += (size_t)size;
	if (passed.count)
		descriptors_add(&connection->descriptors, user,
		                (struct received_descriptor){passed, connection->n_received});
	if (size == 0) {
		lines_finish(&connection->input);
		connection->n_received++;
		connection->input_ended = true;
	}
	return true;
}

static bool send_replies(struct connection *connection)
{
	if (!connection->output.size)
		return true;
	rpc_note_progress(connection->rpc);
	return outbox_send(&connection->output, connection->fd, connection->user);
}

static void on_socket(uv_poll_t *poll, int status, int events)
{
	struct connection *connection = poll->data;

	poller_wake(connection->rpc->poller, NULL);
	connection->has_hung_up |= status < 0 || (events & UV_PRIORITIZED);
	connection->is_readable |= events & UV_READABLE;
	connection_resume(connection);
}

/* Watched alone, UV_PRIORITIZED tells a client that has gone from one that only stopped sending.
 * If the service is due again, it will send what there is without being woken. */
static void watch_socket(struct connection *connection, bool wants_input)
{
	int events = UV_PRIORITIZED | (wants_input && !connection->input_ended ? UV_READABLE : 0) |
	             (connection->output.size && !connection->service.list ? UV_WRITABLE : 0);

	if (events != connection->watched)
		uv_poll_start(&connection->poll, events, on_socket);
	connection->watched = events;
}

/* Returns false once the connection is to be closed. */
static bool exchange(struct connection *connection, uint64_t deadline)
{
	connection_settle_descriptors(connection);
	if (connection->has_hung_up || !receive(connection) || !send_replies(connection))
		return false;

	bool wants_input = take_requests(connection, deadline);
	bool expects_more =
	        !connection->input_ended && !(connection->refusal && connection->n_taken);
	connection_charge(connection);
	watch_socket(connection, wants_input);
	if (connection->frames)
		poller_wake(connection->rpc->poller, &connection->frames->polled);
	return !connection->has_hung_up &&
	       (expects_more || !wants_input || !connection_is_quiet(connection));
}

static void service(struct task *task)
{
	struct connection *connection = CONTAINER_OF(task, struct connection, service);
	struct tasks *tasks = connection->rpc->tasks;
	struct user *user = connection->user;
	uint64_t started_at = monotonic_ns();

	if (user->round != tasks->round)
		user->spent_ns = 0;
	user->round = tasks->round;
	if (user->spent_ns >= SLICE_NS) {
		task_defer(tasks, task);
		return;
	}
	if (!exchange(connection, started_at + SLICE_NS - user->spent_ns))
		intake_close(connection);
	user->spent_ns += monotonic_ns() - started_at;
}

static bool is_welcome(const struct rpc *rpc, const struct user *user, struct error *refusal)
{
	if (user->uid != geteuid() && rpc->why_unconfined)
		return error_set(refusal, ERR_DENIED,
		                 "this daemon serves only its own user, since %s",
		                 rpc->why_unconfined->message);
	return user_has_room(user, HOLDING_CONNECTIONS, 1, refusal);
}

bool intake_open(struct rpc *rpc, int fd)
{
	struct error refusal;
	struct ucred peer;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)})) {
		close(fd);
		return false;
	}
	fcntl(fd, F_SETFD, FD_CLOEXEC);

	struct user *user = users_get(&rpc->users, peer.uid, rpc->limits, rpc->loop);
	struct connection *connection = allocate(sizeof(*connection));
	*connection = (struct connection){
	        .rpc = rpc,
	        .fd = fd,
	        .id = ++rpc->last_id,
	        .user = user,
	        .service.run = service,
	        .names = {user, rpc->runners, rpc->tasks},
	        .holders = 1,
	};
	if (!is_welcome(rpc, user, &refusal))
		connection->refusal = memcpy(allocate(sizeof(refusal)), &refusal, sizeof(refusal));
	uv_poll_init(rpc->loop, &connection->poll, fd);
	connection->poll.data = connection;
	DL_APPEND(rpc->connections, connection);
	connection_resume(connection);
	if (++user->holdings[HOLDING_CONNECTIONS] > user->limits->connections + MAX_SURPLUS) {
		request_start(connection, (char[]){""}, 0, &refusal);
		send_replies(connection);
		intake_close(connection);
	}
	return true;
}
