#include "daemon/server/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "daemon/log.h"
#include "protocol/file.h"
#include "protocol/socket.h"

enum { PAUSE_MS = 100, MAX_ACCEPTS_AT_ONCE = 64 };

/* The file stays for good: removing it would let two daemons lock two different files. */
static int take_lock(const char *socket_path, struct error *err)
{
	char *path = string_format("%s.lock", socket_path);
	char *folder = string_copy(socket_path);
	int lock = file_make_folders(dirname(folder), 0755)
	                   ? open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)
	                   : -1;

	if (lock < 0) {
		error_format(err, ERR_INVALID, "cannot make %s: %m; choose a path with --socket",
		             path);
	} else if (flock(lock, LOCK_EX | LOCK_NB)) {
		error_format(err, ERR_BUSY, "another gpud is serving %s", socket_path);
		close(lock);
		lock = -1;
	}
	free(folder);
	free(path);
	return lock;
}

static int bind_socket(const struct sockaddr_un *address, struct error *err)
{
	const char *path = address->sun_path;
	struct stat existing;

	if (!lstat(path, &existing) && S_ISSOCK(existing.st_mode))
		unlink(path);

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	/* The file takes its mode from the socket, so it is never open to others. */
	if (fd < 0 || fchmod(fd, 0600) || bind(fd, address, sizeof(*address)) ||
	    listen(fd, SOMAXCONN)) {
		error_format(err, ERR_INVALID, "cannot listen on %s: %s", path,
		             errno == EADDRINUSE ? "a file that is no socket is there"
		                                 : strerror(errno));
		close(fd);
		return -1;
	}
	return fd;
}

static void on_readable(uv_poll_t *poll, int status, int events);

static void resume(uv_timer_t *pause)
{
	struct listener *listener = CONTAINER_OF(pause, struct listener, pause);

	uv_poll_start(&listener->poll, UV_READABLE, on_readable);
}

static void on_readable(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
	struct listener *listener = CONTAINER_OF(poll, struct listener, poll);

	for (size_t i = 0; i < MAX_ACCEPTS_AT_ONCE; i++) {
		int fd = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd >= 0) {
			listener->accepted(listener, fd);
		} else if (errno == EAGAIN) {
			return;
		} else if (errno != ECONNABORTED && errno != EINTR) {
			/* Out of descriptors: the clients wait in the backlog, and the loop must
			 * not spin. */
			log_event("cannot accept a connection: %m");
			uv_poll_stop(poll);
			uv_timer_start(&listener->pause, resume, PAUSE_MS, 0);
			return;
		}
	}
}

bool listener_open(struct listener *listener, uv_loop_t *loop, const char *path,
                   void (*accepted)(struct listener *listener, int fd), struct error *err)
{
	struct sockaddr_un address;

	if (!socket_address(path, &address, err))
		return false;
	int lock = take_lock(path, err);
	if (lock < 0)
		return false;
	int fd = bind_socket(&address, err);
	if (fd < 0) {
		close(lock);
		return false;
	}
	*listener = (struct listener){true, path, lock, fd, .accepted = accepted};
	uv_poll_init(loop, &listener->poll, fd);
	uv_timer_init(loop, &listener->pause);
	resume(&listener->pause);
	return true;
}

void listener_close(struct listener *listener)
{
	if (!listener->is_open)
		return;
	listener->is_open = false;
	uv_close((uv_handle_t *)&listener->poll, NULL);
	uv_close((uv_handle_t *)&listener->pause, NULL);
	unlink(listener->path);
	close(listener->socket);
	close(listener->lock);
}
