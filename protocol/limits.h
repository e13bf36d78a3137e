/* The daemon's stated limits. */
#pragma once

#include "base/json.h"

struct limits {
#define LIMIT(field, ...) uint64_t field;
#include "protocol/limits.def"
#undef LIMIT
};

/* A buffer that is `in_place` in a device region starts at a multiple of the alignment. The gap
 * lies before and after it, for guard zones. Two neighbours may share one gap. */
enum { DEVICE_REGION_ALIGNMENT = 256, DEVICE_REGION_GAP = 64 * 1024 };

enum { DEFAULT_TIMEOUT_SECONDS = 60 };

extern const struct limits default_limits;

#define JSON_LIMITS(limits) (&(struct json_limits){(limits)->request_values, (limits)->nesting})

/* A runner pins a region in pieces: large enough that the bus stays busy, and small enough that a
 * sparse memfd stays sparse. */
#define PINNED_PIECE_BYTES (64 * MIB)

/* Up to here, an `eager` output comes back with the guard zones. */
#define MAX_EAGER_BYTES (16 * MIB)
