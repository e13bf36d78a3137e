#pragma once

#include "client/gpuctl/options.h"
#include "client/lib/connection.h"

/* Connects to the daemon that the options ask for. */
struct gpud *session_open(const struct options *options);

/* Makes one request and shows its reply. Returns the exit status. */
int session_ask(const struct options *options, const char *method, const cJSON *params,
                void (*show_result)(const cJSON *result));
