/* An error in the form that a reply has it. */
#pragma once

#include "base/json.h"

/* A reply such as the daemon would give. */
cJSON *rpc_error_reply(const struct error *err);
/* The kind of a reply's `error`. */
enum error_kind rpc_error_kind(const cJSON *error);
