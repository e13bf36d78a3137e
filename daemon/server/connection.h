/* One client: bytes in and out. It outlives its socket until its last call has ended. */
#pragma once

#include "daemon/tasks.h"
#include "protocol/lines.h"

struct connection {
	struct server *server;
	int fd; /* -1 once closed */
	uid_t uid;
	uv_poll_t poll;
	int watched; /* the events that `poll` waits for */
	struct task service;

	struct lines input;
	bool input_ended;
	bool is_parsing; /* a thread reads from `input`, which must not move meanwhile */
	struct bytes output;
	size_t output_sent;

	size_t holders; /* its calls, and the socket */
	size_t n_calls;
	uint64_t call_bytes; /* what its calls take up, or will with their replies */
	struct connection *prev, *next;
};

/* Takes over the descriptor. Returns false if it is no Unix socket. */
bool connection_open(struct server *server, int fd);
/* Cancels the client's jobs, and drops its replies. */
void connection_close(struct connection *connection);
/* Whether everything that was asked has been answered, and sent. */
bool connection_is_quiet(const struct connection *connection);

void connection_begin_call(struct connection *connection);
/* Takes the reply, which is empty if there is none. */
void connection_end_call(struct connection *connection, struct bytes *reply);
/* Call when a reason not to read has gone. */
void connection_resume(struct connection *connection);
