#include "client/lib/reply.h"

#include <stdlib.h>

#include "protocol/socket.h"

uint64_t client_send_json(struct client *client, const char *method, const cJSON *params)
{
	struct bytes text = {0};

	if (params)
		json_print(&text, params);
	uint64_t id = client_send(client, method, bytes_span(&text));
	bytes_free(&text);
	return id;
}

enum client_event client_receive_json(struct client *client, int timeout_ms, cJSON **reply,
                                      struct error *err)
{
	char *line;
	size_t length;
	enum client_event event = client_receive(client, timeout_ms, &line, &length, err);

	if (event != CLIENT_REPLY)
		return event;
	*reply = json_parse(line, length, NULL, err);
	if (json_get(*reply, "result") || json_get(*reply, "error"))
		return CLIENT_REPLY;
	cJSON_Delete(*reply);
	*reply = NULL;
	error_format(err, ERR_INTERNAL, "what answers on that socket is not gpud");
	return CLIENT_FAILED;
}

cJSON *client_call(struct client *client, const char *method, const cJSON *params,
                   struct error *err)
{
	enum client_event event = CLIENT_NOTHING;
	cJSON *reply = NULL;

	client_send_json(client, method, params);
	while (event == CLIENT_NOTHING)
		event = client_receive_json(client, -1, &reply, err);
	return reply;
}

cJSON *reply_from_error(const struct error *err)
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

uint64_t reply_id(const cJSON *reply)
{
	return (uint64_t)json_get_number(reply, "id");
}
