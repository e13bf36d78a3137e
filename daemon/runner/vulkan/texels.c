#include "daemon/runner/vulkan/texels.h"

#include <stdlib.h>
#include <utlist.h>

struct texel_view {
	struct slice slice;
	VkFormat format;
	VkBufferView handle;
	struct texel_view *next;
};

VkFormat texel_format(const struct image_type *type, const struct plan_binding *binding)
{
#define FORMATS(bits, kind)                                                      \
	{                                                                        \
		VK_FORMAT_R##bits##_##kind, VK_FORMAT_R##bits##G##bits##_##kind, \
		        VK_FORMAT_R##bits##G##bits##B##bits##A##bits##_##kind    \
	}
	static const VkFormat formats[DTYPE_COUNT][2][3] = {
	        [DTYPE_UINT8] = {FORMATS(8, UNORM), FORMATS(8, UINT)},
	        [DTYPE_INT8] = {FORMATS(8, SNORM), FORMATS(8, SINT)},
	        [DTYPE_UINT16] = {FORMATS(16, UNORM), FORMATS(16, UINT)},
	        [DTYPE_INT16] = {FORMATS(16, SNORM), FORMATS(16, SINT)},
	        [DTYPE_UINT32] = {[1] = FORMATS(32, UINT)},
	        [DTYPE_INT32] = {[1] = FORMATS(32, SINT)},
	        [DTYPE_FLOAT16] = {FORMATS(16, SFLOAT)},
	        [DTYPE_FLOAT32] = {FORMATS(32, SFLOAT)},
	};

	return formats[binding->dtype][type->is_integer][binding->channels / 2];
}

struct texel_features texel_features(const struct vulkan_context *vulkan, VkFormat format)
{
	VkFormatProperties properties;

	vkGetPhysicalDeviceFormatProperties(vulkan->physical, format, &properties);
	return (struct texel_features){properties.optimalTilingFeatures, properties.bufferFeatures};
}

bool texels_admit(const struct vulkan_context *vulkan, const struct parameter *parameter,
                  const struct plan_binding *binding, bool is_filtered, struct error *err)
{
	static const struct {
		VkFormatFeatureFlags feature;
		const char *name;
	} uses[PARAMETER_N_KINDS] = {
	        [PARAMETER_STORAGE_IMAGE] = {VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT, "storage images"},
	        [PARAMETER_STORAGE_TEXELS] = {VK_FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_BIT,
	                                      "storage texel buffers"},
	        [PARAMETER_UNIFORM_TEXELS] = {VK_FORMAT_FEATURE_UNIFORM_TEXEL_BUFFER_BIT,
	                                      "texel buffers"},
	        [PARAMETER_COMBINED_IMAGE] = {VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT,
	                                      "sampled images"},
	        [PARAMETER_SAMPLED_IMAGE] = {VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT, "sampled images"},
	};
	struct texel_features both =
	        texel_features(vulkan, texel_format(&parameter->image, binding));
	VkFormatFeatureFlags features =
	        parameter_is_texel_buffer(parameter) ? both.of_buffers : both.of_images;
	const char *lacking = NULL;

	if (!(features & uses[parameter->kind].feature))
		lacking = uses[parameter->kind].name;
	else if (is_filtered && !(features & VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT))
		lacking = "\"linear\" filter for images";
	return !lacking ||
	       error_set(err, ERR_UNSUPPORTED, "this device has no %s of %s with %u channel%s",
	                 lacking, dtype_names[binding->dtype], binding->channels,
	                 binding->channels == 1 ? "" : "s");
}

static bool create_view(const struct vulkan_context *vulkan, struct texel_view *view,
                        uint32_t n_texels, struct error *err)
{
	const VkPhysicalDeviceLimits *limits = &vulkan->limits;
	VkBufferViewCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
	        .buffer = vulkan_memory(view->slice.memory)->buffer,
	        .format = view->format,
	        .offset = view->slice.offset,
	        .range = view->slice.size,
	};

	if (n_texels > limits->maxTexelBufferElements)
		return error_set(err, ERR_LIMIT,
		                 "this device's texel buffers have at most %u texels",
		                 limits->maxTexelBufferElements);
	if (creation.offset % limits->minTexelBufferOffsetAlignment)
		return error_set(err, ERR_LIMIT,
		                 "this device takes texel buffers at multiples of %u bytes",
		                 (unsigned)limits->minTexelBufferOffsetAlignment);
	return vulkan_ok(vkCreateBufferView(vulkan->device, &creation, NULL, &view->handle),
	                 "make a texel buffer", err);
}

static bool is_same(const struct texel_view *a, const struct texel_view *b)
{
	return a->format == b->format && !memcmp(&a->slice, &b->slice, sizeof(a->slice));
}

bool texel_view_get(struct vulkan_context *vulkan, const struct image_type *type,
                    const struct plan_binding *binding, struct slice slice, VkBufferView *handle,
                    struct error *err)
{
	struct texel_view wanted = {slice, .format = texel_format(type, binding)};
	struct texel_view *view = vulkan->texel_views;

	while (view && !is_same(view, &wanted))
		view = view->next;
	if (!view) {
		if (!create_view(vulkan, &wanted, binding->extent[0], err))
			return false;
		view = memcpy(allocate(sizeof(wanted)), &wanted, sizeof(wanted));
		LL_PREPEND(vulkan->texel_views, view);
	}
	*handle = view->handle;
	return true;
}

void texel_views_free(struct vulkan_context *vulkan)
{
	if (vulkan->texel_views)
		batches_reclaim(vulkan);
	while (vulkan->texel_views) {
		struct texel_view *view = vulkan->texel_views;

		vulkan->texel_views = view->next;
		vkDestroyBufferView(vulkan->device, view->handle, NULL);
		free(view);
	}
}

bool sampler_get(struct vulkan_context *vulkan, struct sampler sampler, bool is_integer,
                 VkSampler *handle, struct error *err)
{
	static const VkSamplerAddressMode modes[N_ADDRESS_MODES] = {
	        [ADDRESS_CLAMP] = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_EDGE,
	        [ADDRESS_WRAP] = VK_SAMPLER_ADDRESS_MODE_REPEAT,
	        [ADDRESS_MIRROR] = VK_SAMPLER_ADDRESS_MODE_MIRRORED_REPEAT,
	        [ADDRESS_BORDER] = VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER,
	};
	VkSampler *kept = &vulkan->samplers[sampler.filter][sampler.address][sampler.is_normalized]
	                                   [is_integer];
	VkFilter filter = sampler.filter == FILTER_LINEAR ? VK_FILTER_LINEAR : VK_FILTER_NEAREST;
	VkSamplerCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO,
	        .magFilter = filter,
	        .minFilter = filter,
	        .addressModeU = modes[sampler.address],
	        .addressModeV = modes[sampler.address],
	        .addressModeW = modes[sampler.address],
	        .borderColor = is_integer ? VK_BORDER_COLOR_INT_TRANSPARENT_BLACK
	                                  : VK_BORDER_COLOR_FLOAT_TRANSPARENT_BLACK,
	        .unnormalizedCoordinates = !sampler.is_normalized,
	};
	bool ok = *kept || vulkan_ok(vkCreateSampler(vulkan->device, &creation, NULL, kept),
	                             "make a sampler", err);

	*handle = *kept;
	return ok;
}
