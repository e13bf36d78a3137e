#include "daemon/runner/vulkan/gaps.h"
#include "daemon/runner/vulkan/images.h"
#include "daemon/runner/vulkan/loop_guard.h"
#include "daemon/runner/vulkan/pace.h"
#include "daemon/runner/vulkan/ranges.h"
#include "daemon/runner/vulkan/texels.h"

/* What a binding's descriptor needs, other than a range of a buffer. */
struct handles {
	VkImageView image;
	VkSampler sampler;
	VkBufferView texels;
};

static const struct parameter *parameter_of(const struct launch *launch, size_t binding)
{
	return &launch->module->program->entries->parameters[launch->bindings[binding].parameter];
}

static bool is_image(const struct parameter *parameter)
{
	return parameter->image.rank && !parameter_is_texel_buffer(parameter);
}

static void write_descriptor(const struct vulkan_context *vulkan, VkDescriptorSet set,
                             const struct parameter *parameter, uint32_t element,
                             struct slice slice, const struct handles *handles)
{
	VkDescriptorBufferInfo range = range_describe(vulkan, parameter->kind, slice);
	VkWriteDescriptorSet write = {
	        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
	        .dstSet = set,
	        .dstBinding = parameter->binding,
	        .dstArrayElement = element,
	        .descriptorCount = 1,
	        .descriptorType = descriptor_type(parameter->kind),
	        .pImageInfo = &(VkDescriptorImageInfo){handles->sampler, handles->image,
	                                               VK_IMAGE_LAYOUT_GENERAL},
	        .pBufferInfo = &range,
	        .pTexelBufferView = &handles->texels,
	};
	vkUpdateDescriptorSets(vulkan->device, 1, &write, 0, NULL);
}

static void write_own_descriptor(const struct vulkan_context *vulkan, VkDescriptorSet set,
                                 uint32_t binding, struct slice slice)
{
	write_descriptor(vulkan, set,
	                 &(struct parameter){PARAMETER_STORAGE_BUFFER, .binding = binding}, 0,
	                 slice, &(struct handles){0});
}

static bool prepare_buffer(struct vulkan_context *vulkan, const struct parameter *parameter,
                           struct slice slice, struct error *err)
{
	if (parameter->kind == PARAMETER_UNIFORM_BUFFER &&
	    slice.offset % vulkan->limits.minUniformBufferOffsetAlignment)
		return error_set(err, ERR_LIMIT,
		                 "this device takes uniform blocks at multiples of %u bytes",
		                 (unsigned)vulkan->limits.minUniformBufferOffsetAlignment);
	if (parameter->kind == PARAMETER_VALUE && slice.memory &&
	    !gaps_expose(vulkan, vulkan_memory(slice.memory), err))
		return false;
	return images_before(vulkan, &slice, err);
}

/* An image without a sampler of its own may meet any of the launch's. */
static bool is_filtered(const struct launch *launch, size_t binding)
{
	const struct parameter *parameter = parameter_of(launch, binding);

	if (parameter->kind != PARAMETER_SAMPLED_IMAGE)
		return launch->bindings[binding].sampler.filter == FILTER_LINEAR;
	for (size_t i = 0; parameter->sampling && i < launch->n_bindings; i++)
		if (parameter_of(launch, i)->kind == PARAMETER_SAMPLER && is_filtered(launch, i))
			return !parameter->image.is_integer;
	return false;
}

static bool find_handles(struct vulkan_context *vulkan, const struct launch *launch, size_t index,
                         struct handles *handles, struct error *err)
{
	const struct parameter *parameter = parameter_of(launch, index);
	const struct plan_binding *binding = &launch->bindings[index];
	struct slice slice = launch->slices[index];

	*handles = (struct handles){0};
	if (!has_descriptor(parameter))
		return true;
	if ((parameter->kind == PARAMETER_SAMPLER || parameter->kind == PARAMETER_COMBINED_IMAGE) &&
	    !sampler_get(vulkan, binding->sampler, parameter->sampling & SAMPLING_OF_INTEGERS,
	                 &handles->sampler, err))
		return false;
	if (!parameter->image.rank)
		return true;
	if (!texels_admit(vulkan, parameter, binding, is_filtered(launch, index), err))
		return false;
	if (parameter_is_texel_buffer(parameter))
		return texel_view_get(vulkan, &parameter->image, binding, slice, &handles->texels,
		                      err);

	const struct image *image = images_get(vulkan, &parameter->image, binding, slice, err);
	handles->image = image ? image->view : NULL;
	return image;
}

/* Whatever needs commands of its own comes before the launch's, and off the clock if it can. */
static bool prepare_bindings(struct vulkan_context *vulkan, const struct launch *launch,
                             struct handles *handles, struct error *err)
{
	bool starts_timed_run = vulkan->is_at_start_mark;

	if (!ranges_prepare(vulkan, launch, err))
		return false;
	for (size_t i = 0; i < launch->n_bindings; i++)
		if (!is_image(parameter_of(launch, i)) &&
		    !prepare_buffer(vulkan, parameter_of(launch, i), launch->slices[i], err))
			return false;
	for (size_t i = 0; i < launch->n_bindings; i++)
		if (!find_handles(vulkan, launch, i, &handles[i], err))
			return error_prefix(
			        err, "parameter %u (%s): ", launch->bindings[i].parameter + 1,
			        parameter_of(launch, i)->name);
	return !starts_timed_run || vulkan->is_at_start_mark || vulkan_mark_again(vulkan, err);
}

static struct slice next_verdict(struct submission *batch)
{
	struct slice slice = {batch->verdicts, batch->n_verdicts * sizeof(struct loop_verdict),
	                      sizeof(struct loop_verdict)};

	loop_guard_reset((struct loop_verdict *)batch->verdicts->host + batch->n_verdicts++);
	return slice;
}

static bool bind_descriptors(struct vulkan_context *vulkan, const struct launch *launch,
                             const struct handles *handles, struct error *err)
{
	const struct vulkan_module *module = (const struct vulkan_module *)launch->module;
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
		const struct parameter *parameter = parameter_of(launch, i);
		struct slice slice = launch->slices[i];

		/* The device drops writes past a range, so the range takes in the guard, unless the
		 * shader would see that. */
		if (slice.memory && !parameter->is_measured)
			slice.size += launch->guard_bytes;
		if (has_descriptor(parameter))
			write_descriptor(vulkan, sets[parameter->set], parameter,
			                 launch->bindings[i].element, slice, &handles[i]);
	}
	if (module->prints) {
		write_own_descriptor(vulkan, sets[0], module->printed_binding,
		                     (struct slice){vulkan->printed, 0, vulkan->printed->size});
		vulkan->printed_serial = vulkan->last_serial + 1;
	}
	if (module->is_guarded)
		write_own_descriptor(vulkan, sets[0], module->guard_binding,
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

static bool dispatch(struct vulkan_context *vulkan, const struct launch *launch,
                     const struct handles *handles, const struct grid_slice *slice,
                     bool is_independent, struct error *err)
{
	struct vulkan_module *module = (struct vulkan_module *)launch->module;
	size_t n_descriptors =
	        module->n_sets ? launch->n_bindings + module->prints + module->is_guarded : 0;

	if (!batches_make_room(vulkan, 1, n_descriptors, pace_expect(module, slice->count), err))
		return false;
	batches_add_launch(vulkan, n_descriptors, is_independent);
	pace_add(&vulkan->batch->pace, module, slice->count, 1);
	vkCmdBindPipeline(vulkan->batch->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
	                  module->pipeline);
	if (module->n_sets && !bind_descriptors(vulkan, launch, handles, err))
		return false;
	if (module->base.program->entries->value_bytes)
		push_values(vulkan, launch);
	vkCmdDispatchBase(vulkan->batch->commands, slice->base[0], slice->base[1], slice->base[2],
	                  slice->count[0], slice->count[1], slice->count[2]);
	return true;
}

bool vulkan_launch(struct context *context, const struct launch *launch, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	const struct vulkan_module *module = (const struct vulkan_module *)launch->module;
	struct handles *handles = (struct handles *)bytes_reserve(
	        &vulkan->handles, launch->n_bindings * sizeof(*handles));
	size_t n_commands = vulkan->batch->n_commands;

	if (!prepare_bindings(vulkan, launch, handles, err))
		return false;

	bool is_independent = launch->is_independent && vulkan->batch->n_commands == n_commands;
	for (struct grid_slice slice = {0}; pace_next_slice(module, launch->shape->grid, &slice);)
		if (!dispatch(vulkan, launch, handles, &slice, is_independent, err))
			return false;
	for (size_t i = 0; vulkan->images && i < launch->n_bindings; i++)
		if (!is_image(parameter_of(launch, i)) && launch->bindings[i].is_written)
			images_after_write(vulkan, launch->slices[i]);
	return true;
}
