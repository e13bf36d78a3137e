/* Where the daemon listens, and what both ends of its socket agree on. */
#pragma once

#include <sys/un.h>

#include "protocol/error.h"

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
