/* A job file, made fit to run under one of NVIDIA's tools, and to run more than once: it runs on
 * CUDA, writes no files, keeps and times nothing, and has ten times its timeout. */
#pragma once

#include <gpud.h>

#include "client/gpuctl/options.h"

/* Reads the command's operand. Returns NULL after it has shown why, and set the exit status. */
struct gpud_job *tool_job_read(const struct options *options, int *status);
