/* A connection from the inside: it pairs requests with replies, and once it has failed it answers
 * them itself.
 *
 * One lock covers it and all that is built on it, and every function here is called with that lock.
 * Only the two that wait let go of it. Of the threads that wait, one reads for all. */
#pragma once

#include <pthread.h>

#include "client/lib/client.h"
#include "client/lib/inputs.h"
#include "client/lib/reply.h"
#include "protocol/channel.h"

#define NO_DEADLINE UINT64_MAX
/* As `errors_read`, for a request that no failure can make stale. */
#define ALL_ERRORS ((uint64_t)INT64_MAX)

/* A request whose reply the library itself needs. A zeroed one has not been asked. */
struct question {
	uint64_t id;
	struct gpud_reply *reply; /* NULL until it has come */
};

struct connection {
	struct client client;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool has_reader;
	atomic_bool has_failed;
	struct error failure;

	/* Tables by id, each in the order of entry. */
	struct gpud_reply *awaited;
	struct gpud_reply *arrived; /* for the library's caller to take */
	size_t n_promised;          /* of those awaited */
	uint64_t n_errors;          /* that have come */
	struct gpud_reply *untaken_errors;
	struct inputs inputs;

	struct rings *rings; /* NULL until a channel is wanted */
	struct question opening;
	struct channel channel;
	size_t n_framed;    /* of those awaited */
	uint64_t looked_at; /* the socket */
};

/* For a zeroed one, whose `client` has been opened or has failed to. */
void connection_init(struct connection *connection);
/* Hangs up, and answers what is awaited with this. The first reason stays. */
void connection_fail(struct connection *connection, const struct error *reason);
void connection_free(struct connection *connection);

static inline void connection_lock(struct connection *connection)
{
	pthread_mutex_lock(&connection->lock);
}

static inline void connection_unlock(struct connection *connection)
{
	pthread_mutex_unlock(&connection->lock);
}

/* Sending never waits. On a failed connection, the receiver is called at once. */

struct request {
	const char *method;
	const cJSON *params;
	uint64_t errors_read;
	struct receiver receiver;
	/* If this is set, it is the reply. The daemon gets a request that it cannot read, and so
	 * fails the jobs behind it that would have computed on stale data. */
	const struct error *refusal;
};

uint64_t connection_send(struct connection *connection, const struct request *request);
/* Passes a copy of the descriptor with the next request. */
bool connection_pass(struct connection *connection, int fd, struct error *err);
/* These two delete the params. The first drops the reply. */
void connection_tell(struct connection *connection, const char *method, cJSON *params);
void connection_ask(struct connection *connection, struct question *question, const char *method,
                    cJSON *params);
/* Frees the reply, now or when it comes. */
void connection_forget(struct connection *connection, struct question *question);
/* Params with one string. */
cJSON *connection_params(const char *key, const char *value);

/* How many errors the library's caller has taken, as `errors_read` counts them. */
uint64_t connection_errors_read(const struct connection *connection);
struct gpud_reply *connection_find(struct gpud_reply *table, uint64_t id);
/* Says that an awaited reply will go to connection_deliver(). */
void connection_promise(struct connection *connection, uint64_t id);
/* A receiver, which keeps the reply for the caller. */
void connection_deliver(void *context, struct gpud_reply *reply, struct span outputs);
/* Takes an arrived reply out. Takes NULL. */
struct gpud_reply *connection_hand_over(struct connection *connection, struct gpud_reply *reply);

/* Asks for a channel, the first time. Returns the question, which says whether there is one. */
const struct question *connection_open_channel(struct connection *connection);
/* Starts a run's frame. */
void connection_begin_frame(const struct connection *connection, struct bytes *frame,
                            const char *job, uint64_t errors_read);
/* The channel must have room for it, since a later line may not get ahead of it. */
uint64_t connection_send_frame(struct connection *connection, struct span frame,
                               struct receiver receiver);
/* Takes the results that lie in the channel, at no system call. */
void connection_collect(struct connection *connection);

/* A negative timeout never ends. */
uint64_t connection_deadline(int timeout_ms);
/* These return false at the deadline or after a signal. The first waits for the daemon, and the
 * second only for another thread to call connection_wake(). Both may return early. */
bool connection_await(struct connection *connection, uint64_t deadline);
bool connection_await_thread(struct connection *connection, uint64_t deadline);
void connection_wake(struct connection *connection);
