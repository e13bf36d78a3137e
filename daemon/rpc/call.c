#include "daemon/rpc/call.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

/* About a millisecond of parsing. */
#define HEAVY_REQUEST_BYTES (32 * KIB)
/* What even the shortest request takes up. */
#define CALL_BYTES (8 * KIB)

struct call *call_create(struct connection *connection, size_t length)
{
	struct call *call = allocate(sizeof(*call));

	call->connection = connection;
	call->id = "null";
	call->length = length;
	call->passed.fd = -1;
	DL_APPEND(connection->calls, call);
	connection->holders++;
	connection->n_calls++;
	call_hold_bytes(call, CALL_BYTES + length);
	return call;
}

static void begin_reply(struct call *call, const char *member)
{
	bytes_append_string(&call->reply, "{\"jsonrpc\":\"2.0\",\"id\":");
	bytes_append_string(&call->reply, call->id ? call->id : "null");
	bytes_append_string(&call->reply, member);
}

static void send_reply(struct call *call, const char *ending)
{
	bytes_append_string(&call->reply, ending);
	if (call->id)
		connection_reply(call->connection, &call->reply);
	call->id = NULL;
}

static void destroy(struct call *call)
{
	struct connection *connection = call->connection;

	locks_release(&call->locks);
	if (call->release)
		call->release(call);
	user_close_passed(connection->user, call->passed.fd);
	connection->call_bytes -= call->held_bytes;
	DL_DELETE(connection->calls, call);
	connection->n_calls--;
	connection_charge(connection);
	connection_resume(connection);
	connection_release(connection);
	bytes_free(&call->reply);
	arena_free(&call->arena);
	free(call);
}

void call_begin_result(struct call *call)
{
	begin_reply(call, ",\"result\":");
}

void call_end_result(struct call *call)
{
	if (call->is_framed) {
		bytes_append_string(&call->reply, "}");
		connection_reply_in_frame(call->connection, call->frame_id, &call->reply,
		                          call->outputs);
	} else {
		send_reply(call, "}\n");
	}
	destroy(call);
}

void call_end_result_with(struct call *call, int fd)
{
	struct connection *connection = call->connection;

	if (call->id && connection->fd >= 0)
		outbox_pass(&connection->output, fd);
	else
		user_close_passed(connection->user, fd);
	call_end_result(call);
}

/* No other reply comes between an error's beginning and its end, so these numbers are in the order
 * in which the client reads the errors. */
static void number_error(struct call *call)
{
	struct connection *connection = call->connection;

	call->error = call->id ? ++connection->n_errors : ERROR_UNSENT;
	if (call->marks_all)
		blanket_add(&connection->blankets.contents, call->error);
	if (call->marks_all && call->passed.count)
		blanket_add(&connection->blankets.files, call->error);
}

void call_begin_error_with_code(struct call *call, enum rpc_code code, const struct error *err)
{
	struct bytes *out = &call->reply;

	if (!call->error)
		number_error(call);
	begin_reply(call, ",\"error\":");
	bytes_printf(out, "{\"code\":%d,\"message\":", code);
	/* Many clients show the message alone, so it repeats the path. */
	json_print_string(out, arena_format(&call->arena, "%s%s%s", err->path,
	                                    *err->path ? ": " : "", err->message));
	bytes_printf(out, ",\"data\":{\"kind\":\"%s\"", error_kind_name(err->kind));
	if (*err->path) {
		bytes_append_string(out, ",\"path\":");
		json_print_string(out, err->path);
	}
	if (call->marks_all)
		bytes_append_string(out, ",\"all_unwritten\":true");
}

void call_begin_error(struct call *call, const struct error *err)
{
	call_begin_error_with_code(call, rpc_code_for(err->kind), err);
}

#define ERROR_ENDING "}}}\n"

void call_end_error(struct call *call)
{
	send_reply(call, ERROR_ENDING);
	destroy(call);
}

void call_answer_early(struct call *call)
{
	send_reply(call, ERROR_ENDING);
}

void call_succeed(struct call *call, const char *result)
{
	call_begin_result(call);
	bytes_append_string(&call->reply, result);
	call_end_result(call);
}

void call_fail(struct call *call, const struct error *err)
{
	call_begin_error(call, err);
	call_end_error(call);
}

bool call_has_read_error(const struct call *call, uint64_t error, const char *name,
                         struct error *err)
{
	if (error <= call->errors_read)
		return true;
	if (error == ERROR_UNSENT)
		return error_set(err, ERR_LOST,
		                 "an earlier notification failed, and may have been meant to write "
		                 "\"%s\"; write it again. No `errors_read` covers a request that "
		                 "has no `id`",
		                 name);
	return error_set(
	        err, ERR_LOST,
	        "an earlier request failed, and may have been meant to write \"%s\"; write "
	        "it again or, to use it as it is, read that error and add "
	        "\"errors_read\": %" PRIu64 " beside \"method\"",
	        name, error);
}

bool call_is_heavy(const struct call *call)
{
	return call->length > HEAVY_REQUEST_BYTES;
}

void call_hold_bytes(struct call *call, uint64_t size)
{
	if (!size)
		return;
	call->held_bytes += size;
	call->connection->call_bytes += size;
	connection_charge(call->connection);
}

bool call_has_room(const struct call *call, struct error *err)
{
	const struct user *user = call->connection->user;

	/* Its own bytes do not count, or waiting could never help. */
	return user->holdings[HOLDING_PENDING_BYTES] - call->held_bytes <
	               user->limits->pending_bytes ||
	       user_has_room(user, HOLDING_PENDING_BYTES, 1, err);
}

static void run_off_loop(struct work *work)
{
	struct call *call = CONTAINER_OF(work, struct call, work);

	call->off_loop(call);
}

static void run_on_loop(struct work *work)
{
	struct call *call = CONTAINER_OF(work, struct call, work);

	call->on_loop(call);
}

void call_work(struct call *call, bool is_heavy, void (*work)(struct call *call),
               void (*then)(struct call *call))
{
	call->off_loop = work;
	call->on_loop = then;
	call->has_left_loop |= is_heavy;
	call->work = (struct work){.run = run_off_loop, .done = run_on_loop};
	workers_run(&call->connection->user->workers, &call->work, is_heavy);
}

static void on_locks_changed(struct task *changed)
{
	struct call *call = CONTAINER_OF(changed, struct call, locks.changed);

	call->on_locks(call);
}

bool call_take_locks(struct call *call, struct name_uses uses, void (*changed)(struct call *call),
                     struct error *err)
{
	call->on_locks = changed;
	call->locks.changed.run = on_locks_changed;
	return locks_take(&call->locks, &call->connection->names, uses, &call->arena, err);
}
