/* Whether a client knew of a failure when it sent a request. If not, the request was sent behind
 * the failed job, and must not use what that job was to write. The daemon watches the socket for
 * this, unless the client itself counts the errors that it has read. */
#pragma once

#include "protocol/base.h"

struct connection;

struct awareness {
	bool is_awaited;      /* a spoil's horizon is open */
	bool is_counted;      /* by the client */
	uint64_t sent_blind;  /* how much of the stream came before the client read the error */
	uint64_t quiet_until; /* if not 0, replies are held back until this time of the loop */
	uint64_t n_errors_sent;
};

/* Call when a job has spoiled something. Its horizon closes once the client has read all that the
 * daemon has for it. */
void awareness_await(struct connection *connection);
/* Call before each read from the socket, and each write to it. */
void awareness_watch(struct connection *connection);
/* The request at `offset` says how many errors its client had read when it made it. */
void awareness_note_count(struct connection *connection, uint64_t count, uint64_t offset);
