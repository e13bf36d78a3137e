#pragma once

#include "client/gpuctl/options.h"
#include "client/lib/reply.h"

/* Connects to the daemon that the options ask for. */
bool session_open(struct client *client, const struct options *options, struct error *err);

/* Makes one request and shows its reply. Returns the exit status. */
int session_ask(const struct options *options, const char *method, const cJSON *params,
                void (*show_result)(const cJSON *result));
