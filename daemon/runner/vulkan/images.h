/* Images that stand in for buffers. An image is filled from its buffer on first use, and
 * copied back only when something needs the buffer, so a loop of image steps copies nothing.
 * They last until the next finish(). */
#pragma once

#include "daemon/runner/vulkan/context.h"

struct image {
	struct slice slice;
	VkFormat format;
	VkImageViewType type;
	VkExtent3D extent;
	uint32_t layers;
	VkImage handle;
	VkDeviceMemory memory;
	VkImageView view;
	bool is_newer; /* than the buffer */
	bool is_stale; /* the buffer was written since, or another image of it */
	struct image *next;
};

/* An image that is up to date, and that counts as written if the binding is. */
struct image *images_get(struct vulkan_context *vulkan, const struct image_type *type,
                         const struct plan_binding *binding, struct slice slice, struct error *err);

/* Call before a buffer's bytes are used; with NULL, before anybody's are. */
bool images_before(struct vulkan_context *vulkan, const struct slice *slice, struct error *err);
void images_after_write(struct vulkan_context *vulkan, struct slice slice);
/* Makes now the copies that their next uses would need. */
bool images_refresh(struct vulkan_context *vulkan, struct error *err);
/* The device must be idle. */
void images_free(struct vulkan_context *vulkan);
