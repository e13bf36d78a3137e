/* Fences, and the queues that only copy. A device that lacks those copies among its
 * other commands. */
#include "daemon/runner/vulkan/images.h"
#include "daemon/runner/vulkan/texels.h"

static bool begin(const struct vulkan_context *vulkan, struct copy_queue *copies, struct error *err)
{
	if (copies->is_recording)
		return true;
	copies->is_recording =
	        (copies->recorder.fence ||
	         recorder_create(vulkan, &copies->recorder, vulkan->families[1], err)) &&
	        recorder_begin(vulkan, &copies->recorder, err);
	return copies->is_recording;
}

static struct copy_queue *copy_queue_of(struct context *context, enum device_queue queue)
{
	struct vulkan_context *vulkan = vulkan_context(context);

	return queue != QUEUE_COMPUTE && vulkan->copy_queues[queue].queue
	               ? &vulkan->copy_queues[queue]
	               : NULL;
}

bool vulkan_transfer(struct context *context, enum device_queue queue, struct slice to,
                     struct slice from, struct error *err)
{
	struct copy_queue *copies = copy_queue_of(context, queue);

	if (!copies)
		return vulkan_copy(context, to, from, err);
	if (!begin(vulkan_context(context), copies, err))
		return false;
	vkCmdCopyBuffer(copies->recorder.commands, vulkan_memory(from.memory)->buffer,
	                vulkan_memory(to.memory)->buffer, 1,
	                &(VkBufferCopy){from.offset, to.offset, to.size});
	return true;
}

bool vulkan_signal(struct context *context, enum device_queue queue, uint64_t *fence,
                   struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	struct copy_queue *copies = copy_queue_of(context, queue);

	if (!copies)
		return images_before(vulkan, NULL, err) && batches_signal(vulkan, fence, err);
	if (!begin(vulkan, copies, err))
		return false;
	copies->is_recording = false;
	*fence = 1;
	return recorder_submit(&copies->recorder, copies->queue, VK_PIPELINE_STAGE_TRANSFER_BIT,
	                       err);
}

static bool conclude(struct vulkan_context *vulkan, struct error *err)
{
	if (!vulkan->running && !vulkan->batch->n_commands) {
		images_free(vulkan);
		texel_views_free(vulkan);
	}
	if (!vulkan->was_cut)
		return true;
	vulkan->was_cut = false;
	return error_set(
	        err, ERR_LIMIT,
	        "this version of lavapipe stops an invocation after 65,535 loop rounds in all, and "
	        "a shader reached that; spread the work over more invocations, or use another "
	        "device");
}

bool vulkan_poll(struct context *context, enum device_queue queue, uint64_t fence, bool *has_passed,
                 struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	struct copy_queue *copies = copy_queue_of(context, queue);

	if (copies)
		return recorder_poll(vulkan, &copies->recorder, has_passed, err);
	return batches_poll(vulkan, fence, has_passed, err) &&
	       (!*has_passed || conclude(vulkan, err));
}

bool vulkan_finish(struct context *context, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);

	return images_before(vulkan, NULL, err) && batches_finish(vulkan, err) &&
	       conclude(vulkan, err);
}
