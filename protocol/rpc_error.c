#include "protocol/rpc_error.h"

#include <stdlib.h>

#include "protocol/socket.h"

cJSON *rpc_error_reply(const struct error *err)
{
	cJSON *reply = cJSON_CreateObject();
	cJSON *error = cJSON_AddObjectToObject(reply, "error");
	char *message = string_format("%s%s%s", err->path, *err->path ? ": " : "", err->message);

	cJSON_AddNumberToObject(error, "code", rpc_code_for(err->kind));
	cJSON_AddStringToObject(error, "message", message);
	free(message);

	cJSON *data = cJSON_AddObjectToObject(error, "data");
	cJSON_AddStringToObject(data, "kind", error_kind_name(err->kind));
	if (*err->path)
		cJSON_AddStringToObject(data, "path", err->path);
	return reply;
}

enum error_kind rpc_error_kind(const cJSON *error)
{
	return error_kind_from_name(json_text(json_get(error, "data"), "kind"));
}
