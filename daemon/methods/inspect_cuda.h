/* What `inspect` shows of CUDA code alone. */
#pragma once

#include "base/json.h"
#include "daemon/ipc/program.h"

/* Adds to a kernel that already lists its parameters. Only PTX reveals the stack and spills. */
void inspect_cuda_kernel(cJSON *kernel, const struct signature *signature, bool has_ptx);
void inspect_cuda_variables(cJSON *result, const struct program *program);
