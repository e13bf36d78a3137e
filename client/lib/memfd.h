/* Memory to share with the daemon, which pins it only if it is sealed against shrinking. */
#pragma once

#include "base/error.h"

/* Returns its descriptor, or -1. */
int memfd_make(const char *name, uint64_t size, bool is_sealed, struct error *err);
