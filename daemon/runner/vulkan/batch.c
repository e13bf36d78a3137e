/* One command buffer, recorded until the executor waits or the batch is full. */
#include "daemon/runner/vulkan/context.h"
#include "daemon/runner/vulkan/loop_guard.h"

/* Waking from vkWaitForFences() costs 25 us, which short jobs would feel. But NVIDIA's driver
 * reports a fault, some 3 ms after it, only to a thread that is already in that call. */
#define POLL_NS NS_PER_MS

bool vulkan_init_batches(struct vulkan_context *vulkan, uint32_t queue_family, struct error *err)
{
	VkDevice device = vulkan->device;
	VkCommandPoolCreateInfo pool = {
	        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
	        .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
	        .queueFamilyIndex = queue_family,
	};
	const VkDescriptorPoolSize sizes[] = {
	        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, BATCH_DESCRIPTORS}};
	VkDescriptorPoolCreateInfo descriptors = {
	        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
	        .maxSets = BATCH_LAUNCHES * MAX_SETS,
	        .poolSizeCount = ARRAY_LENGTH(sizes),
	        .pPoolSizes = sizes,
	};
	VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};

	if (!vulkan_ok(vkCreateCommandPool(device, &pool, NULL, &vulkan->command_pool),
	               "make a command pool", err))
		return false;
	VkCommandBufferAllocateInfo commands = {
	        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
	        .commandPool = vulkan->command_pool,
	        .commandBufferCount = 1,
	};
	return vulkan_ok(vkAllocateCommandBuffers(device, &commands, &vulkan->commands),
	                 "make a command buffer", err) &&
	       vulkan_ok(vkCreateDescriptorPool(device, &descriptors, NULL, &vulkan->descriptors),
	                 "make a descriptor pool", err) &&
	       vulkan_ok(vkCreateFence(device, &fence, NULL, &vulkan->fence), "make a fence", err);
}

static const VkPipelineStageFlags device_stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;

static void add_barrier(const struct vulkan_context *vulkan, VkPipelineStageFlags stages,
                        VkAccessFlags access)
{
	VkMemoryBarrier barrier = {
	        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
	        .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
	        .dstAccessMask = access,
	};

	vkCmdPipelineBarrier(vulkan->commands, device_stages, stages, 0, 1, &barrier, 0, NULL, 0,
	                     NULL);
}

bool vulkan_begin_command(struct vulkan_context *vulkan, struct error *err)
{
	VkCommandBufferBeginInfo begin = {
	        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
	        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
	};

	/* The wait for the last batch has already ordered the first command. */
	if (vulkan->is_recording)
		add_barrier(vulkan, device_stages,
		            VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
	else
		vulkan->is_recording = vulkan_ok(vkBeginCommandBuffer(vulkan->commands, &begin),
		                                 "record commands", err);
	return vulkan->is_recording;
}

bool vulkan_copy(struct context *context, struct slice to, struct slice from, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);

	if (!vulkan_begin_command(vulkan, err))
		return false;
	vkCmdCopyBuffer(vulkan->commands, vulkan_memory(from.memory)->buffer,
	                vulkan_memory(to.memory)->buffer, 1,
	                &(VkBufferCopy){from.offset, to.offset, to.size});
	return true;
}

bool vulkan_fill(struct context *context, struct slice slice, uint32_t word, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);

	if (!vulkan_begin_command(vulkan, err))
		return false;
	vkCmdFillBuffer(vulkan->commands, vulkan_memory(slice.memory)->buffer, slice.offset,
	                slice.size, word);
	return true;
}

static VkResult submit_and_wait(const struct vulkan_context *vulkan)
{
	VkSubmitInfo submission = {
	        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
	        .commandBufferCount = 1,
	        .pCommandBuffers = &vulkan->commands,
	};
	VkResult result = vkEndCommandBuffer(vulkan->commands);

	if (result == VK_SUCCESS)
		result = vkQueueSubmit(vulkan->queue, 1, &submission, vulkan->fence);
	if (result != VK_SUCCESS)
		return result;

	/* A CPU device needs the core that polling would take. */
	uint64_t sleep_at = vulkan->base.info.kind == DEVICE_CPU ? 0 : monotonic_ns() + POLL_NS;
	do
		result = vkGetFenceStatus(vulkan->device, vulkan->fence);
	while (result == VK_NOT_READY && monotonic_ns() < sleep_at);
	if (result == VK_NOT_READY)
		result = vkWaitForFences(vulkan->device, 1, &vulkan->fence, true, UINT64_MAX);
	return result;
}

bool vulkan_finish(struct context *context, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	size_t n_verdicts = vulkan->n_verdicts;

	if (!vulkan->is_recording)
		return true;
	add_barrier(vulkan, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
	if (!vulkan_ok(submit_and_wait(vulkan), "run commands", err)) {
		if (err->kind != ERR_FAULT)
			err->kind = ERR_INTERNAL;
		return false;
	}
	vkResetFences(vulkan->device, 1, &vulkan->fence);
	vkResetCommandPool(vulkan->device, vulkan->command_pool, 0);
	if (vulkan->n_descriptors)
		vkResetDescriptorPool(vulkan->device, vulkan->descriptors, 0);
	vulkan->is_recording = false;
	vulkan->n_launches = vulkan->n_descriptors = vulkan->n_verdicts = 0;
	return !n_verdicts || loop_guard_check(vulkan->verdicts->host, n_verdicts, err);
}
