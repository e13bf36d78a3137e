/* The compiler keeps no parameter names, so they are read off the source. They serve messages
 * alone, and stay empty where the declaration is not plain to see. */
#pragma once

#include "daemon/ipc/program.h"

void find_parameter_names(const char *source, const char *entry, struct parameter *parameters,
                          size_t count);
