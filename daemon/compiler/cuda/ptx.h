/* PTX: assembling it, and the one change that gpud makes to it. */
#pragma once

#include "daemon/compiler/cuda/build.h"

/* Makes the build's cubin from its PTX. */
bool ptx_assemble(struct compilation *compilation, struct cuda_build *build);

/* For people to read. */
const char *ptx_without_probes(struct arena *arena, const char *ptx);
/* From what the assembler said during an inspection. */
void ptx_read_spills(const char *log, const char *symbol, struct resources_used *used);

/* The device drops printf's output in silence once its queue is full. So in a build that prints,
 * the calls are counted, and those past a limit give way to a line that says so.
 * The build then has no cubin. */
void ptx_limit_printing(struct compilation *compilation, struct cuda_build *build);
