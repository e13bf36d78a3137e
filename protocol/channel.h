/* Messages both ways between two processes, through two rings in shared memory. While both ends
 * are awake, a message costs no system call. Nothing here blocks or trusts the other end. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "base/bytes.h"

/* How long an end keeps polling after its last message: a little over a client's think time. */
#define CHANNEL_POLL_NS NS_PER_MS

enum { RING_SIZE = 128 * 1024, CACHE_LINE = 64 };

/* The counters only grow; their difference is what the ring holds. */
struct ring {
	alignas(CACHE_LINE) _Atomic uint64_t written;
	alignas(CACHE_LINE) _Atomic uint64_t read;
	/* Not bools, since the other end may write any value into them. */
	alignas(CACHE_LINE) atomic_uchar reader_sleeps;
	atomic_uchar writer_sleeps; /* and waits for room */
	alignas(CACHE_LINE) char data[RING_SIZE];
};

/* What the two ends share. It starts as zeros. */
struct rings {
	struct ring from_daemon;
	struct ring to_daemon;
};

struct message {
	uint64_t type;
	struct span body;
};

/* One end. */
struct channel {
	struct ring *out;
	struct ring *in;
	void (*wake)(struct channel *channel); /* the other end, which has asked for that */
	/* Our own counters, which the other end cannot change, and its own as we last saw them. */
	uint64_t written, read;
	uint64_t peer_written, peer_read;

	struct bytes backlog;
	size_t backlog_sent;
	struct span loan;      /* what is left of a lent body */
	size_t loan_at;        /* where in the backlog it goes out */
	struct bytes arriving; /* a header, then its body */
	bool is_delivered;
};

void channel_open(struct channel *channel, struct rings *rings, bool is_daemon,
                  void (*wake)(struct channel *channel));
/* The rings stay mapped. */
void channel_close(struct channel *channel);

/* Sends `head` and `body` as one message. What does not fit waits for channel_flush(). */
void channel_send(struct channel *channel, uint64_t type, struct span head, struct span body);
/* The same without a copy of what has to wait, if nothing else is lent. `body` must last until the
 * backlog is gone, or until channel_recall() has made that copy after all. */
void channel_lend(struct channel *channel, uint64_t type, struct span head, struct span body);
void channel_recall(struct channel *channel, struct span body);
/* Whether a message of this size would go into the ring at once. */
bool channel_has_room(struct channel *channel, size_t size);
/* Returns whether anything moved. */
bool channel_flush(struct channel *channel);

static inline size_t channel_backlog(const struct channel *channel)
{
	return channel->backlog.size + channel->loan.size;
}

static inline bool channel_has_input(const struct channel *channel)
{
	return atomic_load(&channel->in->written) != channel->read;
}

enum channel_status {
	CHANNEL_IDLE,
	CHANNEL_PARTIAL, /* more of a long message has come */
	CHANNEL_MESSAGE,
	CHANNEL_CORRUPT,
};

/* A message is a private copy, and lasts until the next call. */
enum channel_status channel_receive(struct channel *channel, size_t max_size,
                                    struct message *message);
/* Hands over the memory of the message just received, which so lasts until bytes_free(). */
struct bytes channel_keep_message(struct channel *channel);

/* These ask to be woken, for any work or only for room to flush. They return false if there is no
 * need to wait. */
bool channel_prepare_sleep(struct channel *channel);
bool channel_prepare_wait_for_room(struct channel *channel);
