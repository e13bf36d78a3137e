/* `inspect` takes a compiler's flags among gpuctl's own options, as one would type them for nvcc or
 * glslc. getopt would read -lineinfo as eight letters, so they are taken out first. */
#pragma once

#include "base/bytes.h"

/* Moves them to `flags`, a list of char *, and returns the number of words that are left. */
int compiler_flags_take(int argc, char **argv, struct bytes *flags);
