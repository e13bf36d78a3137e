#include "daemon/ipc/link.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/ipc/window.h"
#include "protocol/socket.h"

#define RING_SIZE (128 * KIB)
#define CACHE_LINE 64

/* The counters only grow; their difference is what the ring holds. */
struct ring {
	alignas(CACHE_LINE) _Atomic uint64_t written;
	alignas(CACHE_LINE) _Atomic uint64_t read;
	/* Not bools, since the other end may write any value into them. */
	alignas(CACHE_LINE) atomic_uchar reader_sleeps;
	atomic_uchar writer_sleeps; /* and waits for room */
	alignas(CACHE_LINE) char data[RING_SIZE];
};

struct shared {
	struct ring to_child;
	struct ring to_daemon;
	struct window window;
};

struct header {
	uint64_t type;
	uint64_t size;
};

struct link {
	int socket;
	struct shared *shared;
	struct ring *out;
	struct ring *in;
	uint64_t written; /* our own copies, which the other end cannot change */
	uint64_t read;
	struct bytes backlog;
	size_t backlog_sent;
	struct span
	        loan; /* what is left of a lent body, which goes out at `loan_at` in the backlog */
	size_t loan_at;
	struct bytes arriving; /* a header, then its body */
	bool delivered;
	bool is_daemon;
	struct bytes descriptors; /* that have come, as ints */
};

static struct link *link_map(int socket, int memory, bool is_daemon, struct error *err)
{
	struct shared *shared =
	        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);

	if (shared == MAP_FAILED) {
		error_format(err, ERR_INTERNAL, "cannot map the link's memory: %s",
		             strerror(errno));
		close(socket);
		return NULL;
	}
	struct link *link = allocate(sizeof(*link));
	link->socket = socket;
	link->shared = shared;
	link->is_daemon = is_daemon;
	link->out = is_daemon ? &shared->to_child : &shared->to_daemon;
	link->in = is_daemon ? &shared->to_daemon : &shared->to_child;
	return link;
}

struct link *link_create(int *child_socket, int *child_memory, struct error *err)
{
	int memory = memfd_create("gpud-link", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int sockets[2];

	/* The seal keeps a child from shrinking the memory under the daemon. */
	if (memory < 0 || ftruncate(memory, sizeof(struct shared)) ||
	    fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, sockets)) {
		error_format(err, ERR_INTERNAL, "cannot make a link: %s", strerror(errno));
		close(memory);
		return NULL;
	}
	struct link *link = link_map(sockets[0], memory, true, err);
	if (!link) {
		close(sockets[1]);
		close(memory);
		return NULL;
	}
	*child_socket = sockets[1];
	*child_memory = memory;
	return link;
}

struct link *link_join(int socket, int memory, struct error *err)
{
	struct link *link = link_map(socket, memory, false, err);

	close(memory);
	if (link)
		fcntl(socket, F_SETFD, FD_CLOEXEC);
	return link;
}

void link_destroy(struct link *link)
{
	if (!link)
		return;
	close(link->socket);
	munmap(link->shared, sizeof(*link->shared));
	bytes_free(&link->backlog);
	bytes_free(&link->arriving);
	bytes_free(&link->descriptors);
	free(link);
}

int link_socket(const struct link *link)
{
	return link->socket;
}

struct window *link_window(const struct link *link)
{
	return &link->shared->window;
}

/* A failed send needs no care: either a wake-up is already pending, or the other end is gone. */
static void wake_if(const struct link *link, atomic_uchar *sleeps)
{
	if (atomic_load(sleeps) && atomic_exchange(sleeps, false))
		send(link->socket, "", 1, MSG_NOSIGNAL);
}

static size_t room(const struct link *link)
{
	uint64_t held = link->written - atomic_load(&link->out->read);

	return held < RING_SIZE ? RING_SIZE - held : 0;
}

static size_t ring_write(struct link *link, const char *data, size_t size)
{
	size_t available = room(link);
	size_t at = link->written % RING_SIZE;

	size = MIN(size, available);
	size_t first = MIN(size, RING_SIZE - at);
	memcpy(link->out->data + at, data, first);
	memcpy(link->out->data, data + first, size - first);
	link->written += size;
	return size;
}

static void publish(struct link *link)
{
	atomic_store(&link->out->written, link->written);
	wake_if(link, &link->out->reader_sleeps);
}

/* Returns the rest, which has to wait. */
static struct span send_at_once(struct link *link, struct span part)
{
	size_t sent =
	        !part.size || link_has_backlog(link) ? 0 : ring_write(link, part.data, part.size);

	return sent ? (struct span){(const char *)part.data + sent, part.size - sent} : part;
}

static void send_part(struct link *link, struct span part)
{
	struct span rest = send_at_once(link, part);

	if (rest.size)
		bytes_append(&link->backlog, rest.data, rest.size);
}

static void send_head(struct link *link, enum message_type type, const uint64_t *number,
                      size_t body_size)
{
	size_t number_size = number ? sizeof(*number) : 0;
	struct header header = {type, number_size + body_size};

	send_part(link, (struct span){&header, sizeof(header)});
	send_part(link, (struct span){number, number_size});
}

void link_send(struct link *link, enum message_type type, const uint64_t *number, struct span body)
{
	send_head(link, type, number, body.size);
	send_part(link, body);
	publish(link);
}

void link_lend(struct link *link, enum message_type type, const uint64_t *number, struct span body)
{
	send_head(link, type, number, body.size);
	if (link->loan.size) {
		send_part(link, body);
	} else {
		link->loan = send_at_once(link, body);
		link->loan_at = link->backlog.size;
	}
	publish(link);
}

void link_recall(struct link *link, struct span body)
{
	struct bytes *backlog = &link->backlog;
	struct span loan = link->loan;

	if (!loan.size ||
	    (const char *)loan.data + loan.size != (const char *)body.data + body.size)
		return;
	bytes_reserve(backlog, loan.size);
	char *gap = backlog->data + link->loan_at;
	memmove(gap + loan.size, gap, backlog->size - link->loan_at);
	memcpy(gap, loan.data, loan.size);
	bytes_commit(backlog, loan.size);
	link->loan.size = 0;
}

bool link_has_backlog(const struct link *link)
{
	return link->backlog.size || link->loan.size;
}

bool link_flush(struct link *link)
{
	size_t end = link->loan.size ? link->loan_at : link->backlog.size;

	if (!link_has_backlog(link) || !room(link))
		return false;
	if (link->backlog_sent < end) {
		link->backlog_sent += ring_write(link, link->backlog.data + link->backlog_sent,
		                                 end - link->backlog_sent);
	} else {
		size_t sent = ring_write(link, link->loan.data, link->loan.size);

		link->loan =
		        (struct span){(const char *)link->loan.data + sent, link->loan.size - sent};
	}
	publish(link);
	if (link->backlog_sent == link->backlog.size && !link->loan.size) {
		bytes_clear(&link->backlog);
		link->backlog_sent = 0;
	}
	return true;
}

struct bytes link_keep_message(struct link *link)
{
	struct bytes message = link->arriving;

	link->arriving = (struct bytes){0};
	return message;
}

/* Reads until `total` bytes have arrived or `end` is reached. Returns whether they have. */
static bool ring_read(struct link *link, uint64_t end, size_t total)
{
	if (link->arriving.size >= total)
		return true;

	size_t size = MIN(total - link->arriving.size, end - link->read);
	size_t at = link->read % RING_SIZE;
	size_t first = MIN(size, RING_SIZE - at);
	bytes_append(&link->arriving, link->in->data + at, first);
	bytes_append(&link->arriving, link->in->data, size - first);
	link->read += size;
	return link->arriving.size == total;
}

enum link_status link_receive(struct link *link, size_t max_size, struct message *message)
{
	uint64_t end = atomic_load(&link->in->written);
	struct header header = {0};

	if (link->delivered)
		bytes_clear(&link->arriving);
	link->delivered = false;
	if (end == link->read)
		return LINK_IDLE;
	if (end - link->read > RING_SIZE)
		return LINK_CORRUPT;

	if (ring_read(link, end, sizeof(header))) {
		memcpy(&header, link->arriving.data, sizeof(header));
		if (header.size > max_size)
			return LINK_CORRUPT;
		link->delivered = ring_read(link, end, sizeof(header) + header.size);
	}
	atomic_store(&link->in->read, link->read);
	wake_if(link, &link->in->writer_sleeps);
	if (!link->delivered)
		return LINK_PARTIAL;
	*message =
	        (struct message){header.type, {link->arriving.data + sizeof(header), header.size}};
	return LINK_MESSAGE;
}

/* Raise the flag, then look: the other end acts, then looks at the flag, so one of us sees. */
bool link_prepare_wait_for_room(struct link *link)
{
	atomic_store(&link->out->writer_sleeps, true);
	return !room(link);
}

bool link_prepare_sleep(struct link *link)
{
	if (link_has_backlog(link) && !link_prepare_wait_for_room(link))
		return false;
	atomic_store(&link->in->reader_sleeps, true);
	return atomic_load(&link->in->written) == link->read;
}

/* Returns what recv() does. The daemon takes no descriptors from a child. */
static ssize_t drain_socket(struct link *link)
{
	char wake_ups[64];
	struct passed passed;

	if (link->is_daemon)
		return recv(link->socket, wake_ups, sizeof(wake_ups), 0);
	ssize_t size = socket_receive(link->socket, wake_ups, sizeof(wake_ups), &passed);
	if (passed.count)
		bytes_append(&link->descriptors, &passed.fd, sizeof(passed.fd));
	return size;
}

bool link_wake(struct link *link)
{
	ssize_t size = drain_socket(link);

	return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

bool link_send_descriptor(struct link *link, int fd)
{
	return socket_send(link->socket, (struct span){"", 1}, fd) == 1;
}

int link_take_descriptor(struct link *link)
{
	int fd;

	while (!link->descriptors.size)
		if (drain_socket(link) <= 0)
			return -1;
	memcpy(&fd, link->descriptors.data, sizeof(fd));
	bytes_drop_front(&link->descriptors, sizeof(fd));
	return fd;
}
