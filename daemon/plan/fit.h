/* Whether a buffer holds what a pointer or a descriptor is declared to refer to. */
#pragma once

#include "daemon/ipc/program.h"
#include "protocol/job.h"

/* `offset` is in bytes, and inside the buffer. */
bool buffer_fits(const struct buffer_spec *buffer, uint64_t offset, const struct type *types,
                 const struct type *target, struct error *err);
