/* Runs the CUDA toolkit's programs. */
#pragma once

#include "daemon/compiler/compilation.h"

/* Appends to a list of `const char *`. */
void tool_add(struct bytes *arguments, const char *argument);

/* Appends the kernel's options that are meant for this taker. */
void tool_add_options(struct bytes *arguments, const struct kernel_spec *kernel,
                      enum option_taker taker);

/* Appends each folder of CUDA's headers, behind an option such as "-I". */
void tool_add_includes(struct bytes *arguments, struct arena *arena, const char *option);

/* The path of a file in the compilation's folder. */
const char *tool_path(struct compilation *compilation, const char *name);
bool tool_write(struct compilation *compilation, const char *name, struct span contents);
/* Also removes the file. The contents are followed by a NUL. */
bool tool_read(struct compilation *compilation, const char *name, struct span *contents);

/* The program runs in the compilation's folder. What it prints is appended to the compilation's
 * log. */
bool tool_run(struct compilation *compilation, const char *name, const struct bytes *arguments);
