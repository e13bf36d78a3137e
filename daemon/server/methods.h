/* The methods that clients call. */
#pragma once

#include "daemon/server/call.h"

const struct method *method_find(const char *name, struct error *err);

/* May run on any thread. Returns what is to become `call->params`, or NULL. */
void *method_parse(struct call *call, const cJSON *params, struct error *err);
/* Runs on the loop, and sees to it that the call ends, now or later. */
void method_run(struct call *call);
bool method_takes_descriptor(const struct method *method);
