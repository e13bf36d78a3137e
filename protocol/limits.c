#include "protocol/limits.h"

const struct limits default_limits = {
#define LIMIT(field, flag, value, meaning) .field = (value),
#include "protocol/limits.def"
#undef LIMIT
};
