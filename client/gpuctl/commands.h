/* Each of these returns gpuctl's exit status. */
#pragma once

#include "client/gpuctl/options.h"

int command_submit(const struct options *options);
int command_tune(const struct options *options);
int command_sanitize(const struct options *options);
int command_profile(const struct options *options);
int command_inspect(const struct options *options);
int command_reduce(const struct options *options);
int command_matmul(const struct options *options);
int command_mipmap(const struct options *options);
int command_devices(const struct options *options);
int command_jobs(const struct options *options);
int command_cancel(const struct options *options);
int command_status(const struct options *options);
