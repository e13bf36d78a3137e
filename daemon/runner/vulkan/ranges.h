/* How many bytes a shader finds behind a descriptor, where that is not the size of its buffer. */
#pragma once

#include "daemon/runner/vulkan/context.h"

/* A range cannot be empty. So on a device without null descriptors, one byte of `vulkan->nothing`
 * stands in for a null or empty buffer. */
VkDescriptorBufferInfo range_describe(const struct vulkan_context *vulkan, enum parameter_kind kind,
                                      struct slice slice);

/* Comes before the launch's own commands. Refuses it if length() would give a wrong number, and
 * clears the stand-in if the launch uses that. */
bool ranges_prepare(struct vulkan_context *vulkan, const struct launch *launch, struct error *err);
