#include "protocol/socket.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum rpc_code rpc_code_for(enum error_kind kind)
{
	if (kind == ERR_INVALID)
		return RPC_INVALID_PARAMS;
	return kind == ERR_INTERNAL ? RPC_INTERNAL_ERROR : RPC_SERVER_ERROR;
}

const char *socket_path(const char *option)
{
	const char *variable = secure_getenv("GPUD_SOCKET");

	if (option)
		return option;
	return variable && *variable ? variable : "/run/gpud/gpud.sock";
}

bool socket_address(const char *path, struct sockaddr_un *address, struct error *err)
{
	size_t length = strlen(path);

	if (!length || length >= sizeof(address->sun_path))
		return error_set(err, ERR_INVALID,
		                 "a socket's path takes 1 to %zu bytes, and \"%s\" has %zu",
		                 sizeof(address->sun_path) - 1, path, length);
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	memcpy(address->sun_path, path, length);
	return true;
}

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

ssize_t socket_send(int socket, struct span data, int fd)
{
	union control control = {.bytes = {0}};
	struct msghdr message = {.msg_iov = &(struct iovec){(void *)data.data, data.size},
	                         .msg_iovlen = 1};

	if (fd >= 0) {
		control.header = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static ssize_t receive(int socket, void *data, size_t size, size_t n_kept, struct passed *passed)
{
	union control control;
	struct msghdr message = {
	        .msg_iov = &(struct iovec){data, size},
	        .msg_iovlen = 1,
	        .msg_control = &control,
	        /* With the padding, one more would fit. */
	        .msg_controllen = CMSG_LEN(n_kept * sizeof(int)),
	};
	ssize_t received = recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);

	*passed = (struct passed){.fd = -1};
	if (received < 0)
		return received;
	if (CMSG_FIRSTHDR(&message) && control.header.cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(&passed->fd, CMSG_DATA(&control.header), sizeof(int));
	passed->count = (passed->fd >= 0) + !!(message.msg_flags & MSG_CTRUNC);
	return received;
}

ssize_t socket_receive(int socket, void *data, size_t size, struct passed *passed)
{
	return receive(socket, data, size, 1, passed);
}

ssize_t socket_receive_refusing(int socket, void *data, size_t size, struct passed *passed)
{
	return receive(socket, data, size, 0, passed);
}
