/* One JSON-RPC request, from its line to its single reply. */
#pragma once

#include "daemon/names/locks.h"
#include "daemon/rpc/connection.h"

struct call {
	struct connection *connection;
	struct arena arena; /* for all that lasts as long as the call */
	const char *id;     /* as JSON; NULL for a notification */
	struct request *request;
	const struct method *method;
	void *params; /* whatever the method's parser made */
	size_t length;
	uint64_t errors_read;
	struct blankets blankets; /* as its connection's were when it came */
	uint64_t error;           /* its error's number (marks.h), once that has been begun */
	bool marks_all;           /* its failure marks every name */
	struct passed passed;
	struct lock_set locks;
	void (*on_locks)(struct call *call);
	struct bytes reply;
	bool is_framed; /* it came as a frame, and so does its result, with these two */
	uint64_t frame_id;
	struct span outputs;
	uint64_t held_bytes;

	struct work work;
	bool has_left_loop;
	void (*off_loop)(struct call *call);
	void (*on_loop)(struct call *call);
	void (*abandon)(struct call *call); /* if set, ends the call when its client has gone */
	void (*release)(struct call *call); /* if set, frees what `params` hold outside the arena */
	struct call *prev, *next;           /* among its connection's */
};

/* `length` is that of its request. */
struct call *call_create(struct connection *connection, size_t length);

/* Gets in line for the names. `changed` runs later, as locks that had to wait get further. */
bool call_take_locks(struct call *call, struct name_uses uses, void (*changed)(struct call *call),
                     struct error *err);

/* Whether the request is so long that work on it would hold up other clients. */
bool call_is_heavy(const struct call *call);
/* Counts memory against the connection's budget until the call ends, or with a negated size gives
 * some back. */
void call_hold_bytes(struct call *call, uint64_t size);
/* Whether the call may take more memory. A short request can ask for much, long after it came. */
bool call_has_room(const struct call *call, struct error *err);

/* Runs `work` and then `then`. Work that `is_heavy` goes to a thread, so that others are served
 * meanwhile; it may touch only what belongs to the call. */
void call_work(struct call *call, bool is_heavy, void (*work)(struct call *call),
               void (*then)(struct call *call));

/* A reply is begun, printed to `call->reply`, and ended. An error is left open inside `data`. */
void call_begin_result(struct call *call);
void call_begin_error(struct call *call, const struct error *err);
void call_begin_error_with_code(struct call *call, enum rpc_code code, const struct error *err);
void call_end_result(struct call *call);
/* Also passes a descriptor, for which connection_reserve_descriptor() has made room. Takes it over.
 */
void call_end_result_with(struct call *call, int fd);
void call_end_error(struct call *call);

/* Sends the error that was begun, but leaves the call in line, with no more to say. */
void call_answer_early(struct call *call);

/* Each of these is a whole reply. Like the two above, they free the call. */
void call_succeed(struct call *call, const char *result);
void call_fail(struct call *call, const struct error *err);

/* Whether the request may use bytes of the data called `name` that have a mark of this `error`. */
bool call_has_read_error(const struct call *call, uint64_t error, const char *name,
                         struct error *err);
