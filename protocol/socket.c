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
	const char *variable = getenv("GPUD_SOCKET");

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
