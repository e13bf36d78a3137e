#include "daemon/rpc/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

#include "protocol/socket.h"

/* Small replies share a chunk up to this size, and so share a system call. */
#define MAX_SHARED_BYTES (256 * KIB)

struct chunk {
	struct bytes bytes;
	int fd; /* that goes with its first byte, or -1 */
	struct chunk *prev, *next;
};

static void add_chunk(struct outbox *outbox, struct bytes bytes, int fd)
{
	struct chunk *chunk = allocate(sizeof(*chunk));

	chunk->bytes = bytes;
	chunk->fd = fd;
	DL_APPEND(outbox->chunks, chunk);
}

void outbox_pass(struct outbox *outbox, int fd)
{
	add_chunk(outbox, (struct bytes){0}, fd);
}

void outbox_add(struct outbox *outbox, struct bytes *reply)
{
	struct chunk *last = outbox->chunks ? outbox->chunks->prev : NULL;

	outbox->size += reply->size;
	if (last && last->bytes.size + reply->size <= MAX_SHARED_BYTES) {
		bytes_append(&last->bytes, reply->data, reply->size);
		bytes_clear(reply);
		return;
	}
	add_chunk(outbox, *reply, -1);
	*reply = (struct bytes){0};
}

static void drop_first(struct outbox *outbox)
{
	struct chunk *first = outbox->chunks;

	DL_DELETE(outbox->chunks, first);
	outbox->size -= first->bytes.size;
	outbox->sent = 0;
	bytes_free(&first->bytes);
	free(first);
}

bool outbox_send(struct outbox *outbox, int socket, struct user *user)
{
	struct chunk *first = outbox->chunks;
	struct span rest = {first->bytes.data + outbox->sent, first->bytes.size - outbox->sent};
	ssize_t sent = socket_send(socket, rest, first->fd);

	if (sent < 0)
		return errno == EAGAIN || errno == EINTR;
	user_close_passed(user, first->fd);
	first->fd = -1;
	outbox->sent += (size_t)sent;
	if (outbox->sent == first->bytes.size)
		drop_first(outbox);
	return true;
}

void outbox_free(struct outbox *outbox, struct user *user)
{
	while (outbox->chunks) {
		user_close_passed(user, outbox->chunks->fd);
		drop_first(outbox);
	}
}
