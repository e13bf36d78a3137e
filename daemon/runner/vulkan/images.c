#include "daemon/runner/vulkan/images.h"

#include <stdlib.h>
#include <utlist.h>

#include "daemon/runner/vulkan/texels.h"

static bool overlaps(const struct image *image, struct slice slice)
{
	return image->slice.memory == slice.memory &&
	       image->slice.offset < slice.offset + slice.size &&
	       slice.offset < image->slice.offset + image->slice.size;
}

static bool synchronize(struct vulkan_context *vulkan, struct image *image, bool to_image,
                        struct error *err)
{
	VkBuffer buffer = vulkan_memory(image->slice.memory)->buffer;
	VkBufferImageCopy copy = {
	        .bufferOffset = image->slice.offset,
	        .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, image->layers},
	        .imageExtent = image->extent,
	};

	if (!vulkan_begin_command(vulkan, err))
		return false;
	if (to_image)
		vkCmdCopyBufferToImage(vulkan->batch->commands, buffer, image->handle,
		                       VK_IMAGE_LAYOUT_GENERAL, 1, &copy);
	else
		vkCmdCopyImageToBuffer(vulkan->batch->commands, image->handle,
		                       VK_IMAGE_LAYOUT_GENERAL, buffer, 1, &copy);
	image->is_newer = image->is_stale = false;
	return true;
}

bool images_before(struct vulkan_context *vulkan, const struct slice *slice, struct error *err)
{
	for (struct image *image = vulkan->images; image; image = image->next)
		if (image->is_newer && (!slice || overlaps(image, *slice)) &&
		    !synchronize(vulkan, image, false, err))
			return false;
	return true;
}

static void mark_stale(struct vulkan_context *vulkan, struct slice slice,
                       const struct image *writer)
{
	for (struct image *image = vulkan->images; image; image = image->next)
		image->is_stale |= image != writer && overlaps(image, slice);
}

void images_after_write(struct vulkan_context *vulkan, struct slice slice)
{
	mark_stale(vulkan, slice, NULL);
}

static bool refresh(struct vulkan_context *vulkan, struct image *image, struct error *err)
{
	return !image->is_stale ||
	       (images_before(vulkan, &image->slice, err) && synchronize(vulkan, image, true, err));
}

bool images_refresh(struct vulkan_context *vulkan, struct error *err)
{
	for (struct image *image = vulkan->images; image; image = image->next)
		if (image->view && !refresh(vulkan, image, err))
			return false;
	return true;
}

static VkImageViewType view_type_of(const struct image_type *type)
{
	if (type->is_cube)
		return type->is_layered ? VK_IMAGE_VIEW_TYPE_CUBE_ARRAY : VK_IMAGE_VIEW_TYPE_CUBE;
	return type->is_layered ? VK_IMAGE_VIEW_TYPE_1D_ARRAY + type->rank - 2
	                        : VK_IMAGE_VIEW_TYPE_1D + type->rank - 1;
}

static uint32_t count_dimensions(const struct image_type *type)
{
	return type->rank - (type->is_layered || type->is_cube);
}

/* It gets every use that its format allows, so that one step can sample what another has stored. */
static bool create_handle(const struct vulkan_context *vulkan, const struct image_type *type,
                          struct image *image, struct error *err)
{
	VkFormatFeatureFlags features = texel_features(vulkan, image->format).of_images;
	VkImageCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
	        .flags = type->is_cube ? VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT : 0,
	        .imageType = VK_IMAGE_TYPE_1D + count_dimensions(type) - 1,
	        .format = image->format,
	        .extent = image->extent,
	        .mipLevels = 1,
	        .arrayLayers = image->layers,
	        .samples = VK_SAMPLE_COUNT_1_BIT,
	        .usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT,
	};
	VkImageFormatProperties most;

	if (features & VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT)
		creation.usage |= VK_IMAGE_USAGE_STORAGE_BIT;
	if (features & VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT)
		creation.usage |= VK_IMAGE_USAGE_SAMPLED_BIT;
	if (vkGetPhysicalDeviceImageFormatProperties(
	            vulkan->physical, creation.format, creation.imageType, creation.tiling,
	            creation.usage, creation.flags, &most) != VK_SUCCESS)
		return error_set(err, ERR_UNSUPPORTED,
		                 "this device has no images of that format and shape");
	if (image->extent.width > most.maxExtent.width ||
	    image->extent.height > most.maxExtent.height ||
	    image->extent.depth > most.maxExtent.depth || image->layers > most.maxArrayLayers)
		return error_set(err, ERR_LIMIT,
		                 "this device's images are at most %u x %u x %u, in %u layers",
		                 most.maxExtent.width, most.maxExtent.height, most.maxExtent.depth,
		                 most.maxArrayLayers);
	return vulkan_ok(vkCreateImage(vulkan->device, &creation, NULL, &image->handle),
	                 "make an image", err);
}

static bool create(struct vulkan_context *vulkan, const struct image_type *type,
                   struct image *image, struct error *err)
{
	VkImageSubresourceRange whole = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, image->layers};
	VkMemoryAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO};
	VkDevice device = vulkan->device;
	VkMemoryRequirements needs;

	if (!create_handle(vulkan, type, image, err))
		return false;
	vkGetImageMemoryRequirements(device, image->handle, &needs);
	allocation.allocationSize = needs.size;
	VkImageViewCreateInfo view = {VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
	                              .image = image->handle, .viewType = image->type,
	                              .format = image->format, .subresourceRange = whole};
	VkImageMemoryBarrier barrier = {
	        .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
	        .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
	        .newLayout = VK_IMAGE_LAYOUT_GENERAL,
	        .image = image->handle,
	        .subresourceRange = whole,
	};
	if (!vulkan_choose_type(vulkan, MEMORY_DEVICE, needs.memoryTypeBits,
	                        &allocation.memoryTypeIndex, &(VkMemoryPropertyFlags){0}, err) ||
	    !vulkan_ok(vkAllocateMemory(device, &allocation, NULL, &image->memory),
	               "allocate an image", err) ||
	    !vulkan_ok(vkBindImageMemory(device, image->handle, image->memory, 0), "bind an image",
	               err) ||
	    !vulkan_begin_command(vulkan, err))
		return false;
	vkCmdPipelineBarrier(vulkan->batch->commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT,
	                     VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0, NULL, 1, &barrier);
	return vulkan_ok(vkCreateImageView(device, &view, NULL, &image->view), "view an image",
	                 err);
}

static bool is_same(const struct image *a, const struct image *b)
{
	return a->slice.memory == b->slice.memory && a->slice.offset == b->slice.offset &&
	       a->format == b->format && a->type == b->type && a->layers == b->layers &&
	       !memcmp(&a->extent, &b->extent, sizeof(a->extent));
}

struct image *images_get(struct vulkan_context *vulkan, const struct image_type *type,
                         const struct plan_binding *binding, struct slice slice, struct error *err)
{
	uint32_t n_dimensions = count_dimensions(type);
	const uint32_t *extent = binding->extent;
	struct image wanted = {
	        .slice = slice,
	        .format = texel_format(type, binding),
	        .type = view_type_of(type),
	        .extent = {extent[0], n_dimensions > 1 ? extent[1] : 1,
	                   n_dimensions > 2 ? extent[2] : 1},
	        .layers = n_dimensions < type->rank ? extent[n_dimensions] : 1,
	        .is_stale = true,
	};
	struct image *image = vulkan->images;

	while (image && !is_same(image, &wanted))
		image = image->next;
	if (!image) {
		image = memcpy(allocate(sizeof(wanted)), &wanted, sizeof(wanted));
		LL_PREPEND(vulkan->images, image);
		if (!create(vulkan, type, image, err))
			return NULL;
	}
	if (!refresh(vulkan, image, err))
		return NULL;
	if (binding->is_written)
		mark_stale(vulkan, slice, image);
	image->is_newer |= binding->is_written;
	return image;
}

void images_free(struct vulkan_context *vulkan)
{
	if (vulkan->images)
		batches_reclaim(vulkan);
	while (vulkan->images) {
		struct image *image = vulkan->images;

		vulkan->images = image->next;
		vkDestroyImageView(vulkan->device, image->view, NULL);
		vkDestroyImage(vulkan->device, image->handle, NULL);
		vkFreeMemory(vulkan->device, image->memory, NULL);
		free(image);
	}
}
