/* One client: bytes in and out. It outlives its socket until its last call has ended. */
#pragma once

#include "daemon/server/order.h"
#include "daemon/server/outbox.h"
#include "daemon/server/users.h"
#include "protocol/lines.h"
#include "protocol/socket.h"

/* Descriptors, and where in the stream the read that brought them ended. */
struct arrival {
	struct passed passed;
	uint64_t end;
};

struct call;

struct connection {
	struct server *server;
	int fd; /* -1 once closed */
	uint64_t id;
	struct user *user;
	struct error *refusal; /* if set, the answer to every request */
	uv_poll_t poll;
	int watched; /* the events that `poll` waits for */
	struct task service;

	struct lines input;
	uint64_t n_received;
	uint64_t n_taken;           /* bytes of the stream that calls have started from */
	struct arrival arrivals[2]; /* for the line that is incomplete, and for a later one */
	bool input_ended;
	bool is_parsing; /* a thread reads from `input`, which must not move meanwhile */
	struct outbox output;
	uint64_t pending_bytes; /* as its user was last charged */

	struct resources resources;
	bool awaits_reader;  /* see connection_await_reader() */
	uint64_t sent_blind; /* how much of the stream came before the client read the error */
	bool is_quieted;     /* replies are held back for a moment */
	uint64_t n_errors_sent;
	bool counts_errors; /* the client says how many it has read, so there is no need to watch */

	size_t holders; /* its calls, and the socket */
	struct call *calls;
	size_t n_calls;
	uint64_t call_bytes; /* what its calls take up, or will with their replies */
	struct connection *prev, *next;
};

/* Takes over the descriptor, and may close it at once. Returns false if it is no Unix socket. */
bool connection_open(struct server *server, int fd);
/* Cancels the client's jobs, and drops its replies. */
void connection_close(struct connection *connection);
/* Whether everything that was asked has been answered, and sent. */
bool connection_is_quiet(const struct connection *connection);

void connection_begin_call(struct connection *connection, struct call *call);
void connection_end_call(struct connection *connection, struct call *call);
/* The descriptors that go with the line just taken. */
struct passed connection_take_passed(struct connection *connection, bool wants_one);
/* Empties `reply`. */
void connection_reply(struct connection *connection, struct bytes *reply);
/* Call when a job has spoiled something. Requests count as sent behind that job until the client
 * has read all that the daemon has for it, which closes the spoil's horizon. */
void connection_await_reader(struct connection *connection);
/* The request at `offset` says how many errors its client had read when it made it. */
void connection_note_errors_read(struct connection *connection, uint64_t count, uint64_t offset);
/* Call when a reason not to read has gone. */
void connection_resume(struct connection *connection);
