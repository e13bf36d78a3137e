/* The daemon's stated limits. */
#pragma once

#include "base/json.h"

struct limits {
#define LIMIT(field, ...) uint64_t field;
#include "protocol/limits.def"
#undef LIMIT
};

extern const struct limits default_limits;

#define JSON_LIMITS(limits) (&(struct json_limits){(limits)->request_values, (limits)->nesting})

/* A runner pins a region in pieces: large enough that the bus stays busy, and small enough that a
 * sparse memfd stays sparse. */
#define PINNED_PIECE_BYTES (64 * MIB)
