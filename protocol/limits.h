/* The daemon's stated limits. */
#pragma once

#include "protocol/base.h"

struct limits {
#define LIMIT(field, ...) uint64_t field;
#include "protocol/limits.def"
#undef LIMIT
};

extern const struct limits default_limits;
