/* Stand-ins for the standard headers that kernels use most, which NVRTC lacks.
 * Code that needs more than they have goes to nvcc. */
#pragma once

#include "daemon/ipc/kernel.h"

/* What nvcc gives every file unasked. */
extern const char *const standard_prelude;
/* Up to one without a name. */
extern const struct header standard_headers[];

/* Whether a header, or a C++ name, belongs to one of the large libraries for kernels. */
bool header_is_of_library(const char *name);
bool name_is_of_library(const char *name);
