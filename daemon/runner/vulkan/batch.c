/* Two batches of commands take turns: one is recorded, or made ready, while the other runs. */
#include <unistd.h>

#include "daemon/runner/vulkan/images.h"
#include "daemon/runner/vulkan/loop_guard.h"

/* Past this a job is long enough that the delay of sleeping does not show. */
#define POLL_NS (5 * NS_PER_MS)

enum { NAPS_A_JOB = 100, MAX_NAP_US = 5000 };

static const VkPipelineStageFlags device_stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;

static bool create_batch(struct vulkan_context *vulkan, struct batch *batch, uint32_t queue_family,
                         struct error *err)
{
	VkDevice device = vulkan->device;
	VkCommandPoolCreateInfo pool = {
	        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
	        .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
	        .queueFamilyIndex = queue_family,
	};
	const VkDescriptorPoolSize sizes[] = {
	        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, BATCH_DESCRIPTORS},
	        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, BATCH_DESCRIPTORS},
	        {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, BATCH_DESCRIPTORS},
	};
	VkDescriptorPoolCreateInfo descriptors = {
	        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
	        .maxSets = BATCH_COMMANDS * MAX_SETS,
	        .poolSizeCount = ARRAY_LENGTH(sizes),
	        .pPoolSizes = sizes,
	};
	VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};

	if (vulkan->cuts_loops) {
		batch->verdicts =
		        vulkan_allocate(&vulkan->base, MEMORY_HOST,
		                        BATCH_COMMANDS * sizeof(struct loop_verdict), err);
		if (!batch->verdicts)
			return false;
	}
	if (!vulkan_ok(vkCreateCommandPool(device, &pool, NULL, &batch->command_pool),
	               "make a command pool", err))
		return false;
	VkCommandBufferAllocateInfo commands = {
	        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
	        .commandPool = batch->command_pool,
	        .commandBufferCount = 1,
	};
	return vulkan_ok(vkAllocateCommandBuffers(device, &commands, &batch->commands),
	                 "make a command buffer", err) &&
	       vulkan_ok(vkCreateDescriptorPool(device, &descriptors, NULL, &batch->descriptors),
	                 "make a descriptor pool", err) &&
	       vulkan_ok(vkCreateFence(device, &fence, NULL, &batch->fence), "make a fence", err);
}

/* Once a batch is under way, no failure leaves a state to go on from. */
static bool batch_ok(VkResult result, struct error *err)
{
	if (vulkan_ok(result, "run commands", err))
		return true;
	if (err->kind != ERR_FAULT)
		err->kind = ERR_INTERNAL;
	return false;
}

static bool start_recording(struct vulkan_context *vulkan, struct batch *batch, struct error *err)
{
	VkCommandBufferBeginInfo begin = {
	        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
	        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
	};

	vkResetFences(vulkan->device, 1, &batch->fence);
	vkResetCommandPool(vulkan->device, batch->command_pool, 0);
	if (batch->n_descriptors)
		vkResetDescriptorPool(vulkan->device, batch->descriptors, 0);
	batch->n_commands = batch->n_descriptors = batch->n_verdicts = 0;
	vulkan->batch = batch;
	return batch_ok(vkBeginCommandBuffer(batch->commands, &begin), err);
}

bool vulkan_init_batches(struct vulkan_context *vulkan, uint32_t queue_family, struct error *err)
{
	return create_batch(vulkan, &vulkan->batches[0], queue_family, err) &&
	       create_batch(vulkan, &vulkan->batches[1], queue_family, err) &&
	       start_recording(vulkan, vulkan->batches, err);
}

static struct batch *other_batch(struct vulkan_context *vulkan)
{
	return &vulkan->batches[vulkan->batch == vulkan->batches];
}

/* NVIDIA's driver reports a fault when a wait begins, but only a second later to one that has
 * begun. So the waits are empty, with naps between them that stay small against the job's time. */
static VkResult wait_for_fence(const struct vulkan_context *vulkan, VkFence fence)
{
	uint64_t started_at = monotonic_ns();
	VkResult result = VK_NOT_READY;

	/* A CPU device needs the core that polling would take. */
	if (vulkan->base.info.kind == DEVICE_CPU)
		return vkWaitForFences(vulkan->device, 1, &fence, true, UINT64_MAX);
	while (result == VK_NOT_READY && monotonic_ns() - started_at < POLL_NS)
		result = vkGetFenceStatus(vulkan->device, fence);
	while (result == VK_NOT_READY || result == VK_TIMEOUT) {
		usleep(MIN((monotonic_ns() - started_at) / NS_PER_US / NAPS_A_JOB, MAX_NAP_US));
		result = vkWaitForFences(vulkan->device, 1, &fence, true, 0);
	}
	return result;
}

static bool wait_for(struct vulkan_context *vulkan, struct batch *batch, struct error *err)
{
	if (!batch->is_running)
		return true;
	batch->is_running = false;
	if (!batch_ok(wait_for_fence(vulkan, batch->fence), err))
		return false;
	vulkan->was_cut |=
	        batch->n_verdicts && loop_guard_was_cut(batch->verdicts->host, batch->n_verdicts);
	return true;
}

static bool submit(struct vulkan_context *vulkan, struct error *err)
{
	struct batch *batch = vulkan->batch;
	VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
	                           VK_ACCESS_MEMORY_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
	VkSubmitInfo submission = {
	        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
	        .commandBufferCount = 1,
	        .pCommandBuffers = &batch->commands,
	};

	vkCmdPipelineBarrier(batch->commands, device_stages, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
	                     &barrier, 0, NULL, 0, NULL);
	batch->is_running = true;
	return batch_ok(vkEndCommandBuffer(batch->commands), err) &&
	       batch_ok(vkQueueSubmit(vulkan->queue, 1, &submission, batch->fence), err) &&
	       wait_for(vulkan, other_batch(vulkan), err) &&
	       start_recording(vulkan, other_batch(vulkan), err);
}

bool vulkan_begin_command(struct vulkan_context *vulkan, size_t n_descriptors, struct error *err)
{
	VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
	                           VK_ACCESS_MEMORY_WRITE_BIT,
	                           VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
	bool is_full = vulkan->batch->n_commands == BATCH_COMMANDS ||
	               vulkan->batch->n_descriptors + n_descriptors > BATCH_DESCRIPTORS;

	if (is_full && !submit(vulkan, err))
		return false;
	/* After a wait, the first command needs no barrier. */
	if (vulkan->batch->n_commands++ || other_batch(vulkan)->is_running)
		vkCmdPipelineBarrier(vulkan->batch->commands, device_stages, device_stages, 0, 1,
		                     &barrier, 0, NULL, 0, NULL);
	vulkan->batch->n_descriptors += n_descriptors;
	return true;
}

bool vulkan_finish(struct context *context, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);

	if (!images_before(vulkan, NULL, err) ||
	    (vulkan->batch->n_commands && !submit(vulkan, err)) ||
	    !wait_for(vulkan, other_batch(vulkan), err))
		return false;
	images_free(vulkan);
	if (!vulkan->was_cut)
		return true;
	vulkan->was_cut = false;
	return error_set(
	        err, ERR_LIMIT,
	        "this version of lavapipe stops an invocation after 65,535 loop rounds in all, and "
	        "a shader reached that; spread the work over more invocations, or use another "
	        "device");
}
