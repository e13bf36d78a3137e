/* Kernels that launch kernels. They call CUDA's device runtime, so their code is assembled as
 * relocatable, and then linked with that library. */
#pragma once

#include "daemon/compiler/cuda/build.h"
#include "daemon/compiler/cuda/cubin.h"

/* A launch that fails does nothing, and only says so to code that asks. If the build's code never
 * asks, such a launch is made to fail an assertion. */
void launches_check(struct compilation *compilation, struct cuda_build *build);

bool launches_link(struct compilation *compilation, const struct cubin *relocatable,
                   struct span *linked);
