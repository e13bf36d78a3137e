#include <inttypes.h>
#include <stdlib.h>

#include "daemon/ipc/printed.h"
#include "daemon/ipc/spirv.h"
#include "daemon/runner/vulkan/context.h"
#include "daemon/runner/vulkan/float_controls.h"
#include "daemon/runner/vulkan/loop_guard.h"

static const struct signature *signature_of(const struct vulkan_module *module)
{
	return module->base.program->entries;
}

static bool check_counts(const struct vulkan_context *vulkan,
                         const uint64_t counts[PARAMETER_N_KINDS], struct error *err)
{
	const VkPhysicalDeviceLimits *limits = &vulkan->limits;
	uint64_t total = 0;

	for (size_t kind = 0; kind < PARAMETER_N_KINDS; kind++)
		total += counts[kind];

	const struct {
		const char *name;
		uint64_t count;
		uint32_t most;
	} needs[] = {
	        {"storage buffers", counts[PARAMETER_STORAGE_BUFFER],
	         limits->maxPerStageDescriptorStorageBuffers},
	        {"uniform blocks", counts[PARAMETER_UNIFORM_BUFFER],
	         limits->maxPerStageDescriptorUniformBuffers},
	        {"storage images",
	         counts[PARAMETER_STORAGE_IMAGE] + counts[PARAMETER_STORAGE_TEXELS],
	         limits->maxPerStageDescriptorStorageImages},
	        {"sampled images",
	         counts[PARAMETER_SAMPLED_IMAGE] + counts[PARAMETER_COMBINED_IMAGE] +
	                 counts[PARAMETER_UNIFORM_TEXELS],
	         limits->maxPerStageDescriptorSampledImages},
	        {"samplers", counts[PARAMETER_SAMPLER] + counts[PARAMETER_COMBINED_IMAGE],
	         limits->maxPerStageDescriptorSamplers},
	        {"descriptors", total, BATCH_DESCRIPTORS},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(needs); i++)
		if (needs[i].count > needs[i].most)
			return error_set(err, ERR_LIMIT,
			                 "the shader needs %" PRIu64 " %s; this device takes %u",
			                 needs[i].count, needs[i].name, needs[i].most);
	return true;
}

static bool measure_layout(const struct vulkan_context *vulkan, struct vulkan_module *module,
                           struct error *err)
{
	const struct signature *signature = signature_of(module);
	uint32_t max_sets = MIN(vulkan->limits.maxBoundDescriptorSets, MAX_SETS);
	uint64_t counts[PARAMETER_N_KINDS] = {[PARAMETER_STORAGE_BUFFER] =
	                                              module->prints + module->is_guarded};

	module->n_sets = module->prints || module->is_guarded;
	module->printed_binding = printed_binding(signature);
	module->guard_binding = module->printed_binding + module->prints;
	for (size_t i = 0; i < signature->n_parameters; i++) {
		const struct parameter *parameter = &signature->parameters[i];
		uint32_t size = signature->types[parameter->type].size;

		if (!has_descriptor(parameter))
			continue;
		if (parameter->set >= max_sets)
			return error_set(err, ERR_LIMIT,
			                 "the shader uses set %u; this device has sets 0 to %u",
			                 parameter->set, max_sets - 1);
		if (parameter->kind == PARAMETER_UNIFORM_BUFFER &&
		    size > vulkan->limits.maxUniformBufferRange)
			return error_set(err, ERR_LIMIT,
			                 "a uniform block has %u bytes; this device takes %u", size,
			                 vulkan->limits.maxUniformBufferRange);
		module->n_sets = MAX(module->n_sets, parameter->set + 1);
		counts[parameter->kind] += MAX(parameter->count, 1);
	}
	return check_counts(vulkan, counts, err);
}

static bool create_set_layout(const struct vulkan_context *vulkan, struct vulkan_module *module,
                              uint32_t set, struct error *err)
{
	const struct signature *signature = signature_of(module);
	VkDescriptorSetLayoutBinding *bindings =
	        allocate((signature->n_parameters + MAX_OWN_DESCRIPTORS) * sizeof(*bindings));
	VkDescriptorSetLayoutBinding binding = {
	        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
	        .descriptorCount = 1,
	        .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
	        .binding = module->guard_binding,
	};
	VkDescriptorSetLayoutCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
	        .pBindings = bindings,
	};

	if (module->is_guarded && set == 0)
		bindings[creation.bindingCount++] = binding;
	binding.binding = module->printed_binding;
	if (module->prints && set == 0)
		bindings[creation.bindingCount++] = binding;
	for (size_t i = 0; i < signature->n_parameters; i++) {
		const struct parameter *parameter = &signature->parameters[i];

		binding.binding = parameter->binding;
		binding.descriptorType = descriptor_type(parameter->kind);
		binding.descriptorCount = MAX(parameter->count, 1);
		if (has_descriptor(parameter) && parameter->set == set)
			bindings[creation.bindingCount++] = binding;
	}
	VkResult result =
	        vkCreateDescriptorSetLayout(vulkan->device, &creation, NULL, &module->sets[set]);
	free(bindings);
	return vulkan_ok(result, "lay out the descriptors", err);
}

static bool create_layout(const struct vulkan_context *vulkan, struct vulkan_module *module,
                          struct error *err)
{
	VkPushConstantRange values = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
	                              signature_of(module)->value_bytes};
	VkPipelineLayoutCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
	        .setLayoutCount = module->n_sets,
	        .pSetLayouts = module->sets,
	        .pushConstantRangeCount = values.size > 0,
	        .pPushConstantRanges = &values,
	};

	for (uint32_t set = 0; set < module->n_sets; set++)
		if (!create_set_layout(vulkan, module, set, err))
			return false;
	return vulkan_ok(vkCreatePipelineLayout(vulkan->device, &creation, NULL, &module->layout),
	                 "lay out the pipeline", err);
}

static bool uses_subgroups(struct span spirv)
{
	SPIRV_FOREACH (spirv, words)
		if (spirv_op(words) == SpvOpCapability &&
		    words[1] >= SpvCapabilityGroupNonUniform &&
		    words[1] <= SpvCapabilityGroupNonUniformQuad)
			return true;
	return false;
}

static bool reads_grid_size(struct span spirv)
{
	SPIRV_FOREACH (spirv, words)
		if (spirv_op(words) == SpvOpDecorate && words[2] == SpvDecorationBuiltIn &&
		    words[3] == SpvBuiltInNumWorkgroups)
			return true;
	return false;
}

/* Left alone, Intel's driver reports subgroups of 32 and may fill only 8 or 16 lanes of each.
 * Vulkan lets us ask for full ones only if they divide the workgroup's x side, so we also fix
 * their size, which has that effect on any shape. */
static void fill_subgroups(const struct vulkan_context *vulkan, const uint32_t block[3],
                           struct span code, VkPipelineShaderStageCreateInfo *stage,
                           VkPipelineShaderStageRequiredSubgroupSizeCreateInfo *required)
{
	const VkPhysicalDeviceSubgroupSizeControlProperties *sizes =
	        &vulkan->features.subgroup_sizes;
	uint32_t size = vulkan->base.info.warp_size;
	bool can_fix = vulkan->features.size_control.subgroupSizeControl &&
	               (sizes->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
	               howmany(block[0] * block[1] * block[2], size) <=
	                       sizes->maxComputeWorkgroupSubgroups;

	*required = (VkPipelineShaderStageRequiredSubgroupSizeCreateInfo){
	        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, NULL,
	        size};
	if (can_fix)
		stage->pNext = required;
	else if (spirv_version(code) >= 0x10600) /* which lets the driver take any size */
		size = MAX(size, sizes->maxSubgroupSize);
	if (vulkan->features.size_control.computeFullSubgroups && block[0] % size == 0)
		stage->flags |= VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
}

static bool create_pipeline(const struct vulkan_context *vulkan, struct vulkan_module *module,
                            struct span code, struct error *err)
{
	VkShaderModuleCreateInfo shader = {
	        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
	        .codeSize = code.size,
	        .pCode = code.data,
	};
	VkComputePipelineCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
	        .flags = module->can_slice ? VK_PIPELINE_CREATE_DISPATCH_BASE_BIT : 0,
	        .stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
	        .stage.stage = VK_SHADER_STAGE_COMPUTE_BIT,
	        .stage.pName = signature_of(module)->symbol,
	        .layout = module->layout,
	};
	VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup_size;

	/* Other shaders cannot tell, and run best at the width that the driver chooses. */
	if (uses_subgroups(code))
		fill_subgroups(vulkan, signature_of(module)->block, code, &creation.stage,
		               &subgroup_size);
	VkResult result =
	        vkCreateShaderModule(vulkan->device, &shader, NULL, &creation.stage.module);
	if (result == VK_SUCCESS)
		result = vkCreateComputePipelines(vulkan->device, NULL, 1, &creation, NULL,
		                                  &module->pipeline);
	vkDestroyShaderModule(vulkan->device, creation.stage.module, NULL);
	if (result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST)
		return error_set(err, ERR_COMPILE, "the driver refuses the shader (VkResult %d)",
		                 result);
	return vulkan_ok(result, "compile the shader", err);
}

static bool build(const struct vulkan_context *vulkan, struct vulkan_module *module,
                  struct error *err)
{
	struct span code = module->base.program->binary;
	const char *entry = signature_of(module)->symbol;
	struct bytes controlled = {0};
	struct bytes guarded = {0};

	module->can_slice = !reads_grid_size(code);
	module->is_guarded = vulkan->cuts_loops && spirv_has_loops(code);
	if (!features_admit(&vulkan->features, code, err) || !measure_layout(vulkan, module, err) ||
	    !create_layout(vulkan, module, err) ||
	    !float_controls_apply(&vulkan->features.float_controls, code, entry, &controlled, err))
		return false;
	code = bytes_span(&controlled);
	if (module->is_guarded) {
		loop_guard_add(code, entry, module->guard_binding, &guarded);
		code = bytes_span(&guarded);
	}
	bool ok = create_pipeline(vulkan, module, code, err);
	bytes_free(&controlled);
	bytes_free(&guarded);
	return ok;
}

struct module *vulkan_load(struct context *context, const struct program *program,
                           struct error *err)
{
	struct vulkan_module *module = allocate(sizeof(*module));

	module->base.program = program;
	module->prints = program->flags & PROGRAM_PRINTS;
	if ((!module->prints || vulkan_catch_printed(vulkan_context(context), err)) &&
	    build(vulkan_context(context), module, err))
		return &module->base;
	vulkan_unload(context, &module->base);
	return NULL;
}

void vulkan_unload(struct context *context, struct module *base)
{
	VkDevice device = vulkan_context(context)->device;
	struct vulkan_module *module = (struct vulkan_module *)base;

	batches_reclaim(vulkan_context(context));
	vkDestroyPipeline(device, module->pipeline, NULL);
	vkDestroyPipelineLayout(device, module->layout, NULL);
	for (uint32_t set = 0; set < module->n_sets; set++)
		vkDestroyDescriptorSetLayout(device, module->sets[set], NULL);
	free(module);
}
