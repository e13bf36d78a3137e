/* A command buffer that is recorded, submitted and waited for, over and over. */
#include "daemon/runner/vulkan/context.h"
#include "daemon/runner/wait.h"

/* See recorder_poll(). */
#define ASK_STATUS_NS (20 * NS_PER_MS)
#define CPU_WAIT_NS NS_PER_MS

bool recorder_create(const struct vulkan_context *vulkan, struct recorder *recorder,
                     uint32_t family, struct error *err)
{
	VkDevice device = vulkan->device;
	VkCommandPoolCreateInfo pool = {
	        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
	        .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
	        .queueFamilyIndex = family,
	};
	VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
	VkEventCreateInfo event = {.sType = VK_STRUCTURE_TYPE_EVENT_CREATE_INFO};

	return commands_ok(vkCreateCommandPool(device, &pool, NULL, &recorder->pool), err) &&
	       recorder_allocate(vulkan, recorder, VK_COMMAND_BUFFER_LEVEL_PRIMARY,
	                         &recorder->commands, err) &&
	       commands_ok(vkCreateFence(device, &fence, NULL, &recorder->fence), err) &&
	       commands_ok(vkCreateEvent(device, &event, NULL, &recorder->event), err);
}

bool recorder_allocate(const struct vulkan_context *vulkan, const struct recorder *recorder,
                       VkCommandBufferLevel level, VkCommandBuffer *commands, struct error *err)
{
	VkCommandBufferAllocateInfo allocation = {
	        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
	        .commandPool = recorder->pool,
	        .level = level,
	        .commandBufferCount = 1,
	};

	return commands_ok(vkAllocateCommandBuffers(vulkan->device, &allocation, commands), err);
}

bool recorder_begin(const struct vulkan_context *vulkan, struct recorder *recorder,
                    struct error *err)
{
	VkCommandBufferBeginInfo begin = {
	        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
	        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
	};

	if (recorder->is_unfenced)
		vkResetEvent(vulkan->device, recorder->event);
	else
		vkResetFences(vulkan->device, 1, &recorder->fence);
	vkResetCommandPool(vulkan->device, recorder->pool, 0);
	return commands_ok(vkBeginCommandBuffer(recorder->commands, &begin), err);
}

bool recorder_submit(struct recorder *recorder, VkQueue queue, VkPipelineStageFlags stages,
                     struct error *err)
{
	VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
	                           VK_ACCESS_MEMORY_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
	VkSubmitInfo submission = {
	        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
	        .commandBufferCount = 1,
	        .pCommandBuffers = &recorder->commands,
	};

	vkCmdPipelineBarrier(recorder->commands, stages, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier,
	                     0, NULL, 0, NULL);
	if (recorder->is_unfenced)
		vkCmdSetEvent(recorder->commands, recorder->event,
		              VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
	recorder->submitted_at = monotonic_ns();
	return commands_ok(vkEndCommandBuffer(recorder->commands), err) &&
	       commands_ok(vkQueueSubmit(queue, 1, &submission,
	                                 recorder->is_unfenced ? NULL : recorder->fence),
	                   err);
}

/* The probe is a fence behind all that has been submitted. */
static VkResult send_probe(struct vulkan_context *vulkan)
{
	VkFenceCreateInfo creation = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
	VkSubmitInfo nothing = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO};
	VkResult result = vulkan->probe
	                          ? vkResetFences(vulkan->device, 1, &vulkan->probe)
	                          : vkCreateFence(vulkan->device, &creation, NULL, &vulkan->probe);

	return result == VK_SUCCESS ? vkQueueSubmit(vulkan->queue, 1, &nothing, vulkan->probe)
	                            : result;
}

/* Only a wait for a fence that was submitted shows a fault. */
static VkResult probe(struct vulkan_context *vulkan)
{
	VkResult result = vulkan->is_probing ? VK_SUCCESS : send_probe(vulkan);

	if (result == VK_SUCCESS)
		result = vkWaitForFences(vulkan->device, 1, &vulkan->probe, true, 0);
	vulkan->is_probing = result == VK_TIMEOUT;
	return result;
}

/* NVIDIA's driver first looks for a fault a second after the first wait that found nothing done. */
bool recorders_start_watch(struct vulkan_context *vulkan, struct error *err)
{
	VkResult result;

	do
		result = probe(vulkan);
	while (result == VK_TIMEOUT);
	return commands_ok(result, err);
}

/* A wait would use up the driver's one look for a fault in this second. */
static bool poll_probe(struct vulkan_context *vulkan)
{
	uint64_t waiting_since = 0;
	VkResult result;

	while ((result = vkGetFenceStatus(vulkan->device, vulkan->probe)) == VK_NOT_READY)
		wait_a_little(&waiting_since);
	vulkan->is_probing = false;
	return result == VK_SUCCESS;
}

bool recorders_confirm(struct vulkan_context *vulkan)
{
	return (!vulkan->is_probing || poll_probe(vulkan)) && send_probe(vulkan) == VK_SUCCESS &&
	       poll_probe(vulkan);
}

/* Asking for the status is quickest, but NVIDIA's driver looks for a fault only in a wait, and only
 * once a second. So our waits, of no length, begin when a fault at the start would have shown. A
 * CPU device needs the core that polling would take. */
bool recorder_poll(struct vulkan_context *vulkan, const struct recorder *recorder, bool *has_passed,
                   struct error *err)
{
	VkDevice device = vulkan->device;
	bool is_cpu = vulkan->base.info.kind == DEVICE_CPU;
	bool waits = is_cpu || monotonic_ns() - recorder->submitted_at > ASK_STATUS_NS;
	VkResult result;

	if (recorder->is_unfenced)
		result = vkGetEventStatus(device, recorder->event);
	else if (waits)
		result = vkWaitForFences(device, 1, &recorder->fence, true,
		                         is_cpu ? CPU_WAIT_NS : 0);
	else
		result = vkGetFenceStatus(device, recorder->fence);
	*has_passed = result == (recorder->is_unfenced ? VK_EVENT_SET : VK_SUCCESS);
	if (waits && result == VK_EVENT_RESET)
		result = probe(vulkan);
	return result >= 0 || commands_ok(result, err);
}
