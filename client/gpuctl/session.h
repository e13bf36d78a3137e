#pragma once

#include "client/gpuctl/options.h"
#include "client/lib/reply.h"

/* Connects to the daemon that the options ask for. */
bool session_open(struct client *client, const struct options *options, struct error *err);
