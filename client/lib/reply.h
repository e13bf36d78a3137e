/* Requests and replies as JSON trees. The caller deletes the replies. */
#pragma once

#include "client/lib/client.h"
#include "protocol/json.h"

/* Returns the request's id. `params` may be NULL. */
uint64_t client_send_json(struct client *client, const char *method, const cJSON *params);
/* Sets `reply` after CLIENT_REPLY. */
enum client_event client_receive_json(struct client *client, int timeout_ms, cJSON **reply,
                                      struct error *err);
/* One request and its reply, on a connection with nothing else under way. */
cJSON *client_call(struct client *client, const char *method, const cJSON *params,
                   struct error *err);

/* A reply such as the daemon would give for a failure. */
cJSON *reply_from_error(const struct error *err);
uint64_t reply_id(const cJSON *reply);
