#pragma once

#include "client/gpuctl/batch.h"

#define OP_RESULT "result"

/* Makes a job of one op on one or two files, into the buffer OP_RESULT. Returns its step. */
cJSON *start_op_job(struct job_file *file, const char *op, char *const *paths, size_t n_paths);
