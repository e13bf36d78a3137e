#pragma once

#include "client/gpuctl/batch.h"

#define OP_RESULT "result"

/* A job that runs one op on one or two files. It takes over `step`, which has the op's own keys.
 * With no `output`, the result comes in the reply. */
struct gpud_job *create_op_job(const char *op, cJSON *step, char *const *paths, size_t n_paths,
                               const char *output);
