/* Checks a tensor map by the driver's rules, whose own error would name none of them. */
#pragma once

#include "daemon/ipc/device_info.h"
#include "daemon/spec/job.h"

/* `offset` is in bytes, and inside the buffer. */
bool tensor_map_fits(const struct tensor_map_spec *spec, const struct buffer_spec *buffer,
                     uint64_t offset, const struct device_info *device, struct tensor_map *map,
                     struct error *err);
