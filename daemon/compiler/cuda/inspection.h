/* What only an inspection asks of CUDA code: every kernel and variable, from a single compile, with
 * its resources and its machine code. */
#pragma once

#include "daemon/compiler/cuda/build.h"
#include "daemon/compiler/cuda/cubin.h"

/* Runs `compile` on the source with notes in it (notes.h), and failing that, without. */
bool inspection_compile(struct compilation *compilation, struct cuda_build *build,
                        bool (*compile)(struct compilation *, struct cuda_build *));
/* Gives the program its PTX, and the build a cubin. Neither holds anything of gpud's. */
bool inspection_assemble(struct compilation *compilation, struct cuda_build *build);
/* Gives the build a symbol for each kernel, and a probe wherever one can be had. */
void inspection_list_kernels(struct compilation *compilation, struct cuda_build *build,
                             const struct cubin *cubin);
/* Adds resources, the variables' types and the machine code to a described program. */
bool inspection_finish(struct compilation *compilation, const struct cuda_build *build,
                       const struct cubin *cubin, struct signature *entries,
                       struct variable *variables);
