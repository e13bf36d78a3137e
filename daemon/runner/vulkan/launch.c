#include "daemon/runner/vulkan/context.h"
#include "daemon/runner/vulkan/loop_guard.h"

static void write_descriptor(const struct vulkan_context *vulkan, VkDescriptorSet set,
                             uint32_t binding, struct slice slice)
{
	/* A range cannot be empty, but one byte is too short for most elements, so length() is 0.
	 */
	if (!slice.size)
		slice = (struct slice){vulkan->nothing, 0, 1};

	VkWriteDescriptorSet write = {
	        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
	        .dstSet = set,
	        .dstBinding = binding,
	        .descriptorCount = 1,
	        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
	        .pBufferInfo = &(VkDescriptorBufferInfo){vulkan_memory(slice.memory)->buffer,
	                                                 slice.offset, slice.size},
	};
	vkUpdateDescriptorSets(vulkan->device, 1, &write, 0, NULL);
}

static struct slice next_verdict(struct batch *batch)
{
	struct slice slice = {batch->verdicts, batch->n_verdicts * sizeof(struct loop_verdict),
	                      sizeof(struct loop_verdict)};

	loop_guard_reset((struct loop_verdict *)batch->verdicts->host + batch->n_verdicts++);
	return slice;
}

static bool bind_descriptors(struct vulkan_context *vulkan, const struct launch *launch,
                             struct error *err)
{
	const struct vulkan_module *module = (const struct vulkan_module *)launch->module;
	const struct parameter *parameters = module->base.program->entries->parameters;
	VkDescriptorSetAllocateInfo allocation = {
	        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
	        .descriptorPool = vulkan->batch->descriptors,
	        .descriptorSetCount = module->n_sets,
	        .pSetLayouts = module->sets,
	};
	VkDescriptorSet sets[MAX_SETS];

	if (!vulkan_ok(vkAllocateDescriptorSets(vulkan->device, &allocation, sets),
	               "make descriptors", err))
		return false;
	for (size_t i = 0; i < launch->n_bindings; i++) {
		const struct parameter *parameter = &parameters[launch->bindings[i].parameter];

		if (parameter->kind != PARAMETER_VALUE)
			write_descriptor(vulkan, sets[parameter->set], parameter->binding,
			                 launch->slices[i]);
	}
	if (module->is_guarded)
		write_descriptor(vulkan, sets[0], module->guard_binding,
		                 next_verdict(vulkan->batch));
	vkCmdBindDescriptorSets(vulkan->batch->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
	                        module->layout, 0, module->n_sets, sets, 0, NULL);
	return true;
}

static void push_values(struct vulkan_context *vulkan, const struct launch *launch)
{
	const struct vulkan_module *module = (const struct vulkan_module *)launch->module;
	const struct signature *signature = module->base.program->entries;
	char *values = bytes_reserve(&vulkan->values, signature->value_bytes);

	memcpy(values, launch->values, signature->value_bytes);
	for (size_t i = 0; i < launch->n_bindings; i++) {
		const struct plan_binding *binding = &launch->bindings[i];
		struct slice slice = launch->slices[i];

		if (signature->parameters[binding->parameter].kind == PARAMETER_VALUE &&
		    slice.memory)
			memcpy(values + binding->address,
			       &(VkDeviceAddress){vulkan_memory(slice.memory)->address +
			                          slice.offset},
			       sizeof(VkDeviceAddress));
	}
	vkCmdPushConstants(vulkan->batch->commands, module->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
	                   signature->value_bytes, values);
}

bool vulkan_launch(struct context *context, const struct launch *launch, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	const struct vulkan_module *module = (const struct vulkan_module *)launch->module;
	const uint32_t *grid = launch->shape->grid;

	if (!vulkan_begin_command(
	            vulkan, module->n_sets ? launch->n_bindings + module->is_guarded : 0, err))
		return false;
	vkCmdBindPipeline(vulkan->batch->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
	                  module->pipeline);
	if (module->n_sets && !bind_descriptors(vulkan, launch, err))
		return false;
	if (module->base.program->entries->value_bytes)
		push_values(vulkan, launch);
	vkCmdDispatch(vulkan->batch->commands, grid[0], grid[1], grid[2]);
	return true;
}
