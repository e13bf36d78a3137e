/* Whether a client knew of a failure when it sent a request. If not, the request was sent behind
 * the failed job, and must not use what that job was to write.
 *
 * A client may count for the daemon the errors that it has read. For any other, the newline that
 * ends the error is held back until it has read up to there. All that it has sent by then, it sent
 * unaware, and all that follows the newline, aware. */
#pragma once

#include "protocol/base.h"

struct connection;

#define NOTHING_HELD UINT64_MAX

struct awareness {
	bool is_awaited;   /* a spoil's horizon is open */
	bool is_counted;   /* by the client */
	bool error_is_due; /* the next reply tells of the failure */
	uint64_t held_at;  /* where that newline is in the stream of replies, or NOTHING_HELD */
	uint64_t held_since;
	uint64_t n_errors_sent;
};

/* Call when a job has spoiled something, before its error is sent. */
void awareness_await(struct connection *connection);
/* Call when a reply has joined the outbox. */
void awareness_note_reply(struct connection *connection);
/* Lets the newline go if the client has come to it, and else arranges to be called again. */
void awareness_watch(struct connection *connection);
/* The request at `offset` says how many errors its client had read when it made it. */
void awareness_note_count(struct connection *connection, uint64_t count, uint64_t offset);
