/* Runs the CUDA toolkit's programs. */
#pragma once

#include "daemon/compiler/compilation.h"

/* Appends to a list of `const char *`. */
void tool_add(struct bytes *arguments, const char *argument);

/* What the program prints is appended to the compilation's log. */
bool tool_run(struct compilation *compilation, const char *name, const struct bytes *arguments);
