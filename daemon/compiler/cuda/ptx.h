/* PTX: assembling it, reading it, and changing it. */
#pragma once

#include "daemon/compiler/cuda/build.h"

/* How the functions start that let a kernel launch another. */
#define DEVICE_RUNTIME_PREFIX "__cudaCDP2"

/* Makes the build's cubin from its PTX. It is relocatable if it calls those functions. */
bool ptx_assemble(struct compilation *compilation, struct cuda_build *build);

/* The symbols of the kernels that a user can mean. */
const char **ptx_kernels(struct arena *arena, const char *ptx, size_t *count);

/* Appends the declaration of a variable that holds the text. */
void ptx_append_string(struct bytes *out, const char *name, const char *text);

/* For people to read. */
const char *ptx_without_probes(struct arena *arena, const char *ptx);
/* From what the assembler said during an inspection. */
void ptx_read_spills(const char *log, const char *symbol, struct resources_used *used);

/* The device drops printf's output in silence once its queue is full. So in a build that prints,
 * the calls are counted, and those past a limit give way to a line that says so.
 * The build then has no cubin. */
void ptx_limit_printing(struct compilation *compilation, struct cuda_build *build);
