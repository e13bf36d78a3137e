/* The formats of images and texel buffers, the views of texel buffers, and samplers. */
#pragma once

#include "daemon/runner/vulkan/context.h"

struct texel_features {
	VkFormatFeatureFlags of_images;
	VkFormatFeatureFlags of_buffers;
};

VkFormat texel_format(const struct image_type *type, const struct plan_binding *binding);
struct texel_features texel_features(const struct vulkan_context *vulkan, VkFormat format);
/* Whether the device can use the binding's format as the parameter needs. */
bool texels_admit(const struct vulkan_context *vulkan, const struct parameter *parameter,
                  const struct plan_binding *binding, bool is_filtered, struct error *err);

/* A texel buffer is the buffer's own bytes. Views last as long as images do. */
bool texel_view_get(struct vulkan_context *vulkan, const struct image_type *type,
                    const struct plan_binding *binding, struct slice slice, VkBufferView *handle,
                    struct error *err);
/* The device must be idle. */
void texel_views_free(struct vulkan_context *vulkan);

/* There are few kinds of sampler, so they are kept. */
bool sampler_get(struct vulkan_context *vulkan, struct sampler sampler, bool is_integer,
                 VkSampler *handle, struct error *err);
