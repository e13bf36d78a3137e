#include "protocol/channel.h"

struct ring_header {
	uint64_t type;
	uint64_t size;
};

void channel_open(struct channel *channel, struct rings *rings, bool is_daemon,
                  void (*wake)(struct channel *channel))
{
	*channel = (struct channel){
	        .out = is_daemon ? &rings->from_daemon : &rings->to_daemon,
	        .in = is_daemon ? &rings->to_daemon : &rings->from_daemon,
	        .wake = wake,
	};
}

void channel_close(struct channel *channel)
{
	bytes_free(&channel->backlog);
	bytes_free(&channel->arriving);
}

static void wake_if(struct channel *channel, atomic_uchar *sleeps)
{
	if (atomic_load(sleeps) && atomic_exchange(sleeps, false))
		channel->wake(channel);
}

/* Looking at the other end's counter costs a cache miss, so the last value serves while it can. */
static size_t room(struct channel *channel, size_t wanted)
{
	uint64_t held = channel->written - channel->peer_read;

	if (held >= RING_SIZE || RING_SIZE - held < wanted) {
		channel->peer_read = atomic_load(&channel->out->read);
		held = channel->written - channel->peer_read;
	}
	return held < RING_SIZE ? MIN(wanted, RING_SIZE - held) : 0;
}

bool channel_has_room(struct channel *channel, size_t size)
{
	size += sizeof(struct ring_header);
	return !channel_backlog(channel) && room(channel, size) == size;
}

/* Returns what did not fit. */
static struct span ring_write(struct channel *channel, struct span part)
{
	const char *data = part.data;
	size_t size = room(channel, part.size);
	size_t at = channel->written % RING_SIZE;
	size_t first = MIN(size, RING_SIZE - at);

	memcpy(channel->out->data + at, data, first);
	memcpy(channel->out->data, data + first, size - first);
	channel->written += size;
	return (struct span){data + size, part.size - size};
}

static void publish(struct channel *channel)
{
	atomic_store(&channel->out->written, channel->written);
	wake_if(channel, &channel->out->reader_sleeps);
}

/* Returns the rest, which has to wait. */
static struct span send_at_once(struct channel *channel, struct span part)
{
	return !part.size || channel_backlog(channel) ? part : ring_write(channel, part);
}

static void send_part(struct channel *channel, struct span part)
{
	struct span rest = send_at_once(channel, part);

	if (rest.size)
		bytes_append(&channel->backlog, rest.data, rest.size);
}

static void send_head(struct channel *channel, uint64_t type, struct span head, size_t body_size)
{
	struct ring_header header = {type, head.size + body_size};

	send_part(channel, (struct span){&header, sizeof(header)});
	send_part(channel, head);
}

void channel_send(struct channel *channel, uint64_t type, struct span head, struct span body)
{
	send_head(channel, type, head, body.size);
	send_part(channel, body);
	publish(channel);
}

void channel_lend(struct channel *channel, uint64_t type, struct span head, struct span body)
{
	send_head(channel, type, head, body.size);
	if (channel->loan.size) {
		send_part(channel, body);
	} else {
		channel->loan = send_at_once(channel, body);
		channel->loan_at = channel->backlog.size;
	}
	publish(channel);
}

void channel_recall(struct channel *channel, struct span body)
{
	struct bytes *backlog = &channel->backlog;
	struct span loan = channel->loan;

	if (!loan.size ||
	    (const char *)loan.data + loan.size != (const char *)body.data + body.size)
		return;
	bytes_reserve(backlog, loan.size);
	char *gap = backlog->data + channel->loan_at;
	memmove(gap + loan.size, gap, backlog->size - channel->loan_at);
	memcpy(gap, loan.data, loan.size);
	bytes_commit(backlog, loan.size);
	channel->loan.size = 0;
}

bool channel_flush(struct channel *channel)
{
	size_t end = channel->loan.size ? channel->loan_at : channel->backlog.size;

	if (!channel_backlog(channel) || !room(channel, 1))
		return false;
	if (channel->backlog_sent < end) {
		struct span part = {channel->backlog.data + channel->backlog_sent,
		                    end - channel->backlog_sent};

		channel->backlog_sent = end - ring_write(channel, part).size;
	} else {
		channel->loan = ring_write(channel, channel->loan);
	}
	publish(channel);
	if (channel->backlog_sent == channel->backlog.size && !channel->loan.size) {
		bytes_clear(&channel->backlog);
		channel->backlog_sent = 0;
	}
	return true;
}

struct bytes channel_keep_message(struct channel *channel)
{
	struct bytes message = channel->arriving;

	channel->arriving = (struct bytes){0};
	return message;
}

/* Reads until `total` bytes have arrived, or the ring is empty. Returns whether they have. */
static bool ring_read(struct channel *channel, size_t total)
{
	if (channel->arriving.size >= total)
		return true;

	size_t size = MIN(total - channel->arriving.size, channel->peer_written - channel->read);
	size_t at = channel->read % RING_SIZE;
	size_t first = MIN(size, RING_SIZE - at);
	bytes_append(&channel->arriving, channel->in->data + at, first);
	bytes_append(&channel->arriving, channel->in->data, size - first);
	channel->read += size;
	return channel->arriving.size == total;
}

enum channel_status channel_receive(struct channel *channel, size_t max_size,
                                    struct message *message)
{
	struct ring_header header = {0};

	if (channel->is_delivered)
		bytes_clear(&channel->arriving);
	channel->is_delivered = false;
	if (channel->peer_written == channel->read)
		channel->peer_written = atomic_load(&channel->in->written);
	if (channel->peer_written == channel->read)
		return CHANNEL_IDLE;
	if (channel->peer_written - channel->read > RING_SIZE)
		return CHANNEL_CORRUPT;

	if (ring_read(channel, sizeof(header))) {
		memcpy(&header, channel->arriving.data, sizeof(header));
		if (header.size > max_size)
			return CHANNEL_CORRUPT;
		channel->is_delivered = ring_read(channel, sizeof(header) + header.size);
	}
	atomic_store(&channel->in->read, channel->read);
	wake_if(channel, &channel->in->writer_sleeps);
	if (!channel->is_delivered)
		return CHANNEL_PARTIAL;
	*message = (struct message){header.type,
	                            {channel->arriving.data + sizeof(header), header.size}};
	return CHANNEL_MESSAGE;
}

/* Raise the flag, then look: the other end acts, then looks at the flag, so one of us sees. */
bool channel_prepare_wait_for_room(struct channel *channel)
{
	atomic_store(&channel->out->writer_sleeps, true);
	return !room(channel, 1);
}

bool channel_prepare_sleep(struct channel *channel)
{
	if (channel_backlog(channel) && !channel_prepare_wait_for_room(channel))
		return false;
	atomic_store(&channel->in->reader_sleeps, true);
	return !channel_has_input(channel);
}
