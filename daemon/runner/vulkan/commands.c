/* The commands that need no shader: copies, fills and the clock. */
#include "daemon/runner/vulkan/images.h"

#define MIN_SPLIT_BYTES (32 * KIB)

/* On NVIDIA's driver a long copy of an odd size is several times slower, so its end goes apart. */
bool vulkan_copy(struct context *context, struct slice to, struct slice from, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	uint64_t end = to.size < MIN_SPLIT_BYTES ? 0 : to.size % SLICE_ALIGNMENT;
	uint64_t most = to.size - end;
	const VkBufferCopy parts[] = {{from.offset, to.offset, most},
	                              {from.offset + most, to.offset + most, end}};

	if (!images_before(vulkan, &from, err) || !images_before(vulkan, &to, err) ||
	    !vulkan_begin_command(vulkan, err))
		return false;
	vkCmdCopyBuffer(vulkan->batch->commands, vulkan_memory(from.memory)->buffer,
	                vulkan_memory(to.memory)->buffer, end ? 2 : 1, parts);
	images_after_write(vulkan, to);
	return true;
}

/* Jobs that go as a batch have no images. */
bool vulkan_copy_rows(struct context *context, const struct slice *to, const struct slice *from,
                      size_t count, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);

	if (!vulkan_begin_command(vulkan, err))
		return false;
	for (size_t i = 0; i < count; i++)
		vkCmdCopyBuffer(vulkan->batch->commands, vulkan_memory(from[i].memory)->buffer,
		                vulkan_memory(to[i].memory)->buffer, 1,
		                &(VkBufferCopy){from[i].offset, to[i].offset, to[i].size});
	return true;
}

/* No image stands in for the bytes around a buffer, or for pinned memory. */
bool vulkan_copy_ends(struct context *context, struct slice to, struct slice from,
                      struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	uint64_t width = to.size / 2;
	const VkBufferCopy ends[] = {{from.offset, to.offset, width},
	                             {from.offset + from.size - width, to.offset + width, width}};

	if (!vulkan_begin_command(vulkan, err))
		return false;
	vkCmdCopyBuffer(vulkan->batch->commands, vulkan_memory(from.memory)->buffer,
	                vulkan_memory(to.memory)->buffer, ARRAY_LENGTH(ends), ends);
	return true;
}

bool vulkan_fill(struct context *context, struct slice slice, uint32_t word, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);

	if (!images_before(vulkan, &slice, err) || !vulkan_begin_command(vulkan, err))
		return false;
	vkCmdFillBuffer(vulkan->batch->commands, vulkan_memory(slice.memory)->buffer, slice.offset,
	                slice.size, word);
	images_after_write(vulkan, slice);
	return true;
}

bool vulkan_note(struct context *context, struct memory *memory, uint32_t word, struct error *err)
{
	return vulkan_fill(context, (struct slice){memory, 0, sizeof(word)}, word, err);
}

/* Marks come in pairs, around a timed run. */
static bool write_mark(struct vulkan_context *vulkan, unsigned index, unsigned n_to_reset,
                       struct error *err)
{
	if (!vulkan_begin_command(vulkan, err))
		return false;
	if (n_to_reset)
		vkCmdResetQueryPool(vulkan->batch->commands, vulkan->marks, index, n_to_reset);
	vkCmdWriteTimestamp(vulkan->batch->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
	                    vulkan->marks, index);
	vulkan->last_mark = index;
	vulkan->is_at_start_mark = index % 2 == 0;
	return true;
}

bool vulkan_mark(struct context *context, unsigned index, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	VkQueryPoolCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
	        .queryType = VK_QUERY_TYPE_TIMESTAMP,
	        .queryCount = N_MARKS,
	};

	if (!vulkan->clock_bits)
		return error_set(err, ERR_UNSUPPORTED,
		                 "this device has no clock to time a step with");
	if (!vulkan->marks &&
	    !vulkan_ok(vkCreateQueryPool(vulkan->device, &creation, NULL, &vulkan->marks),
	               "make a clock", err))
		return false;
	return (index % 2 || images_refresh(vulkan, err)) &&
	       write_mark(vulkan, index, index ? 0 : N_MARKS, err);
}

bool vulkan_mark_again(struct vulkan_context *vulkan, struct error *err)
{
	return write_mark(vulkan, vulkan->last_mark, 1, err);
}

bool vulkan_elapsed_ns(struct context *context, unsigned index, uint64_t *ns, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	uint64_t ticks[2] = {0};
	VkResult result =
	        vkGetQueryPoolResults(vulkan->device, vulkan->marks, index, 2, sizeof(ticks), ticks,
	                              sizeof(*ticks), VK_QUERY_RESULT_64_BIT);
	uint64_t elapsed = (ticks[1] - ticks[0]) & UINT64_MAX >> (64 - vulkan->clock_bits);

	*ns = (uint64_t)((double)elapsed * vulkan->limits.timestampPeriod);
	return vulkan_ok(result, "read the clock", err);
}
