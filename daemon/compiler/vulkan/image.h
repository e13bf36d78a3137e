/* A shader's images, texel buffers and samplers. */
#pragma once

#include "daemon/compiler/vulkan/module.h"
#include "daemon/ipc/program.h"

/* The words of an OpTypeImage. */
enum {
	IMAGE_CHANNEL = 2,
	IMAGE_DIM,
	IMAGE_DEPTH,
	IMAGE_ARRAYED,
	IMAGE_MULTISAMPLED,
	IMAGE_SAMPLED,
	IMAGE_FORMAT
};

/* Sets the parameter's `kind` and `image`. If gpud cannot bind the type, returns what it is. */
const char *image_describe(const struct spirv_module *module, const uint32_t *type,
                           struct parameter *parameter, struct bytes *type_name);

/* How the code samples through each variable, as bits of enum sampling. Indexed by id. */
const uint8_t *find_sampling(const struct spirv_module *module);
