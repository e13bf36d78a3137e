#include "daemon/rpc/connection.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <utlist.h>

#include "daemon/names/kept.h"
#include "daemon/names/regions.h"

static void close_channel(struct connection *connection)
{
	struct frame_channel *frames = connection->frames;

	if (!frames)
		return;
	channel_close(&frames->channel);
	munmap(frames->rings, sizeof(*frames->rings));
	bytes_free(&frames->head);
	free(frames);
	connection->frames = NULL;
}

void connection_release(struct connection *connection)
{
	struct name *const *tables = connection->names.tables;

	if (--connection->holders)
		return;
	for (struct name *name = tables[NAME_REGION]; name; name = name->hh.next)
		region_drop(name);
	for (struct name *name = tables[NAME_KEPT]; name; name = name->hh.next)
		kept_drop(name);
	names_free(&connection->names);
	handles_free(&connection->handles);
	descriptors_close(&connection->descriptors, connection->user);
	close_channel(connection);
	lines_free(&connection->input);
	outbox_free(&connection->output, connection->user);
	user_give_back(connection->user, HOLDING_DESCRIPTORS, connection->n_unread_descriptors);
	connection_charge(connection);
	free(connection->refusal);
	free(connection);
}

size_t connection_unsent(const struct connection *connection)
{
	return connection->output.size +
	       (connection->frames ? channel_backlog(&connection->frames->channel) : 0);
}

bool connection_is_quiet(const struct connection *connection)
{
	return !connection->n_calls && !connection_unsent(connection);
}

bool connection_is_throttled(const struct connection *connection)
{
	const struct user *user = connection->user;

	return user->holdings[HOLDING_PENDING_BYTES] > user->limits->pending_bytes / 2;
}

void connection_charge(struct connection *connection)
{
	const struct lines *input = &connection->input;
	struct user *user = connection->user;
	uint64_t bytes = connection->call_bytes + connection_unsent(connection) +
	                 input->received.size - input->start;
	bool was_throttled = connection_is_throttled(connection);
	struct connection *other;

	user->holdings[HOLDING_PENDING_BYTES] += bytes - connection->pending_bytes;
	connection->pending_bytes = bytes;
	if (!was_throttled || connection_is_throttled(connection))
		return;
	DL_FOREACH (connection->rpc->connections, other)
		if (other->user == user)
			connection_resume(other);
}

void connection_resume(struct connection *connection)
{
	if (connection->fd >= 0)
		task_schedule(connection->rpc->tasks, &connection->service);
}

void connection_settle_descriptors(struct connection *connection)
{
	int unread = 0;

	if (!connection->n_unread_descriptors || connection->output.size ||
	    (!ioctl(connection->fd, SIOCOUTQ, &unread) && unread))
		return;
	user_give_back(connection->user, HOLDING_DESCRIPTORS, connection->n_unread_descriptors);
	connection->n_unread_descriptors = 0;
}

bool connection_reserve_descriptor(struct connection *connection, struct error *err)
{
	connection_settle_descriptors(connection);
	if (!user_take(connection->user, HOLDING_DESCRIPTORS, 1, err))
		return false;
	connection->n_unread_descriptors++;
	return true;
}

void connection_reply(struct connection *connection, struct bytes *reply)
{
	if (connection->fd >= 0)
		outbox_add(&connection->output, reply);
	bytes_clear(reply);
	connection_resume(connection);
}

void connection_reply_in_frame(struct connection *connection, uint64_t id, struct bytes *reply,
                               struct span outputs)
{
	struct frame_channel *frames = connection->frames;

	frame_put_result(&frames->head, id, bytes_span(reply));
	if (connection->fd >= 0)
		channel_send(&frames->channel, FRAME_RESULT, bytes_span(&frames->head), outputs);
	bytes_clear(&frames->head);
	bytes_clear(reply);
}

/* Any other output wakes it just as well. */
static void wake_client(struct channel *channel)
{
	struct connection *connection =
	        CONTAINER_OF(channel, struct frame_channel, channel)->connection;
	struct bytes blank = {0};

	if (connection->output.size)
		return;
	bytes_append_string(&blank, "\n");
	connection_reply(connection, &blank);
	bytes_free(&blank);
}

static bool poll_channel(struct polled *polled)
{
	struct frame_channel *frames = CONTAINER_OF(polled, struct frame_channel, polled);
	bool has_moved = channel_flush(&frames->channel) ||
	                 (frames->is_awaited && channel_has_input(&frames->channel));

	if (has_moved)
		connection_resume(frames->connection);
	return has_moved;
}

static bool may_sleep(struct polled *polled)
{
	struct frame_channel *frames = CONTAINER_OF(polled, struct frame_channel, polled);

	if (frames->is_awaited)
		return channel_prepare_sleep(&frames->channel);
	return !channel_backlog(&frames->channel) ||
	       channel_prepare_wait_for_room(&frames->channel);
}

bool connection_open_channel(struct connection *connection, int fd, struct error *err)
{
	struct rings *rings;

	if (connection->frames)
		return error_set(err, ERR_INVALID, "this connection has a channel already");
	rings = mmap(NULL, sizeof(*rings), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (rings == MAP_FAILED)
		return error_set(err, ERR_BUSY, "cannot map the channel's memory: %m");
	connection->frames = allocate(sizeof(*connection->frames));
	*connection->frames = (struct frame_channel){
	        connection, rings, .polled = {.poll = poll_channel, .may_sleep = may_sleep}};
	channel_open(&connection->frames->channel, rings, true, wake_client);
	return true;
}
