#include "daemon/runner/vulkan/ranges.h"

#include <inttypes.h>

enum { STAND_IN_BYTES = 1 };

static bool needs_stand_in(const struct vulkan_context *vulkan, struct slice slice)
{
	return !slice.size && !vulkan->features.robustness.nullDescriptor;
}

VkDescriptorBufferInfo range_describe(const struct vulkan_context *vulkan, enum parameter_kind kind,
                                      struct slice slice)
{
	uint64_t most = kind == PARAMETER_UNIFORM_BUFFER ? vulkan->limits.maxUniformBufferRange
	                                                 : vulkan->limits.maxStorageBufferRange;

	if (needs_stand_in(vulkan, slice))
		slice = (struct slice){vulkan->nothing, 0, STAND_IN_BYTES};
	if (!slice.size)
		return (VkDescriptorBufferInfo){VK_NULL_HANDLE, 0, VK_WHOLE_SIZE};
	return (VkDescriptorBufferInfo){vulkan_memory(slice.memory)->buffer, slice.offset,
	                                MIN(slice.size, most)};
}

/* What length() gives for a block of `size` bytes. Where the block's layout is not known, any
 * byte may count. */
static uint64_t count_elements(const struct type *types, uint32_t block, uint64_t size)
{
	const struct type *array = &types[block];

	if (array->kind == TYPE_STRUCT && array->count)
		array = &types[array->inner + array->count - 1];
	if (array->kind == TYPE_OPAQUE)
		return size;
	if (array->kind != TYPE_ARRAY || array->count || size < array->offset)
		return 0;
	return (size - array->offset) / MAX(array->stride, 1);
}

static bool check_length(const struct vulkan_context *vulkan, const struct signature *signature,
                         const struct parameter *parameter, struct slice slice, struct error *err)
{
	uint64_t alignment = vulkan->features.range_alignment;
	uint64_t seen =
	        roundup(needs_stand_in(vulkan, slice) ? STAND_IN_BYTES : slice.size, alignment);

	if (seen == slice.size ||
	    count_elements(signature->types, parameter->type, seen) ==
	            count_elements(signature->types, parameter->type, slice.size))
		return true;
	return error_set(
	        err, ERR_UNSUPPORTED,
	        "the shader asks for the length() of parameter %td, and this device can take "
	        "its %" PRIu64 " bytes for %" PRIu64 "; pass the length as an argument%s",
	        parameter - signature->parameters + 1, slice.size, seen,
	        slice.size ? ", or pad the buffer" : "");
}

bool ranges_prepare(struct vulkan_context *vulkan, const struct launch *launch, struct error *err)
{
	const struct signature *signature = launch->module->program->entries;
	bool uses_stand_in = false;

	for (size_t i = 0; i < launch->n_bindings; i++) {
		const struct parameter *parameter =
		        &signature->parameters[launch->bindings[i].parameter];

		if (parameter->kind == PARAMETER_STORAGE_BUFFER && parameter->is_measured &&
		    !check_length(vulkan, signature, parameter, launch->slices[i], err))
			return false;
		uses_stand_in |=
		        parameter_is_block(parameter) && needs_stand_in(vulkan, launch->slices[i]);
	}
	/* All of it, since such a device may put a stray write anywhere in the buffer. */
	return !uses_stand_in ||
	       vulkan_fill(&vulkan->base, (struct slice){vulkan->nothing, 0, vulkan->nothing->size},
	                   0, err);
}
