/* Where the daemon listens, and what both ends of its socket agree on. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include "base/error.h"

enum {
	PROTOCOL_VERSION = 1,
	/* `gpud --private` serves this descriptor alone, and exits when it closes. */
	PRIVATE_DAEMON_FD = 3,
};

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_METHOD_NOT_FOUND = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
	RPC_SERVER_ERROR = -32000,
};

enum rpc_code rpc_code_for(enum error_kind kind);

/* The --socket option if it is not NULL, else $GPUD_SOCKET, else the system's socket. */
const char *socket_path(const char *option);
bool socket_address(const char *path, struct sockaddr_un *address, struct error *err);

/* Descriptors that came with some bytes. Only the first is kept; the system closes the rest. */
struct passed {
	int fd;         /* -1 if none came, or if the process has no room for it */
	unsigned count; /* 0, 1, or 2 for more */
};

/* Like send() and recv(). They never block. An `fd` of -1 passes nothing. */
ssize_t socket_send(int socket, struct span data, int fd);
ssize_t socket_receive(int socket, void *data, size_t size, struct passed *passed);
/* Counts the descriptors that come, but keeps none. */
ssize_t socket_receive_refusing(int socket, void *data, size_t size, struct passed *passed);
