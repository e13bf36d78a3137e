#include "daemon/runner/vulkan/context.h"

bool vulkan_ok(VkResult result, const char *doing, struct error *err)
{
	switch (result) {
	case VK_SUCCESS:
		return true;
	case VK_ERROR_DEVICE_LOST:
		return error_set(
		        err, ERR_FAULT,
		        "the kernel crashed: the device was lost, as it is after a bad address");
	case VK_ERROR_OUT_OF_HOST_MEMORY:
	case VK_ERROR_OUT_OF_DEVICE_MEMORY:
		return error_set(err, ERR_OUT_OF_MEMORY, "cannot %s: out of memory", doing);
	default:
		return error_set(err, ERR_INTERNAL, "cannot %s: VkResult %d", doing, result);
	}
}

const struct backend vulkan_backend = {
        .discover = vulkan_discover,
        .open = vulkan_open,
        .allocate = vulkan_allocate,
        .import = vulkan_import,
        .free = vulkan_free,
        .load = vulkan_load,
        .unload = vulkan_unload,
        .copy = vulkan_copy,
        .copy_ends = vulkan_copy_ends,
        .fill = vulkan_fill,
        .launch = vulkan_launch,
        .mark = vulkan_mark,
        .elapsed_ns = vulkan_elapsed_ns,
        .finish = vulkan_finish,
};
