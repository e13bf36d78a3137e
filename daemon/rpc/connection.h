/* One client, and all that it holds. It outlives its socket until its last call has ended.
 * intake.h reads its requests; this is the part that its calls use. */
#pragma once

#include "base/lines.h"
#include "daemon/names/handles.h"
#include "daemon/names/table.h"
#include "daemon/rpc/descriptors.h"
#include "daemon/rpc/outbox.h"
#include "daemon/rpc/rpc.h"

/* What the requests that did not parse may have been meant to do. */
struct blankets {
	struct blanket contents; /* write any region or kept buffer */
	struct blanket files;    /* attach another file under any name, for they had a descriptor */
};

/* The channel that libgpud opens beside the socket; see frames.h. */
struct frame_channel {
	struct connection *connection;
	struct rings *rings;
	struct channel channel;
	struct polled polled;
	struct span frame; /* that has come, and waits for lines that were sent before it */
	bool is_awaited;   /* the connection would take another frame */
	struct bytes head; /* scratch, for one result */
};

struct connection {
	struct rpc *rpc;
	int fd; /* -1 once closed */
	uint64_t id;
	struct user *user;
	struct error *refusal; /* if set, the answer to every request */
	uv_poll_t poll;
	int watched; /* the events that `poll` waits for */
	bool is_readable;
	bool has_hung_up;
	struct task service;

	struct lines input;
	uint64_t n_received;
	uint64_t n_taken; /* bytes of the stream that calls have started from */
	uint64_t n_lines; /* likewise */
	struct received_descriptors descriptors;
	bool input_ended;
	/* A thread has the latest request, so the next must wait, and `input` must not move. */
	bool is_parsing;
	struct outbox output;
	uint64_t n_unread_descriptors; /* in replies, as far as is known */
	struct frame_channel *frames;  /* or NULL */
	uint64_t pending_bytes;        /* as its user was last charged */

	struct names names;
	struct handles handles;
	uint64_t n_errors; /* among its replies so far */
	struct blankets blankets;

	size_t holders; /* its calls, and the socket */
	struct call *calls;
	size_t n_calls;
	uint64_t call_bytes; /* what its calls take up, or will with their replies */
	struct connection *prev, *next;
};

/* Frees it with its last holder. */
void connection_release(struct connection *connection);

/* The replies that the client has yet to be sent. */
size_t connection_unsent(const struct connection *connection);
/* Whether everything that was asked has been answered, and sent. */
bool connection_is_quiet(const struct connection *connection);
/* From half of the user's limit on, a connection has one request at a time. That slows clients
 * that pipeline, well before anybody is refused. */
bool connection_is_throttled(const struct connection *connection);
/* Brings what the connection holds up to date in its user's `pending_bytes`. */
void connection_charge(struct connection *connection);
/* Call when a reason not to read has gone. */
void connection_resume(struct connection *connection);

/* A descriptor in a reply counts against its user's limit until the client has read it. Even in the
 * socket, the system counts it against the daemon's. */
bool connection_reserve_descriptor(struct connection *connection, struct error *err);
/* Gives those back, if the client has read all replies. */
void connection_settle_descriptors(struct connection *connection);

/* Both empty `reply`. */
void connection_reply(struct connection *connection, struct bytes *reply);
void connection_reply_in_frame(struct connection *connection, uint64_t id, struct bytes *reply,
                               struct span outputs);
/* Maps a memfd that cannot shrink, and that holds a struct rings. */
bool connection_open_channel(struct connection *connection, int fd, struct error *err);
