#include "daemon/runner/vulkan/context.h"

static void free_memory(struct context *context, struct memory *memory)
{
	batches_reclaim(vulkan_context(context));
	vulkan_free(context, memory);
}

const struct backend vulkan_backend = {
        .discover = vulkan_discover,
        .open = vulkan_open,
        .allocate = vulkan_allocate,
        .import = vulkan_import,
        .free = free_memory,
        .share = vulkan_share,
        .adopt = vulkan_adopt,
        .load = vulkan_load,
        .unload = vulkan_unload,
        .copy = vulkan_copy,
        .transfer = vulkan_transfer,
        .copy_rows = vulkan_copy_rows,
        .copy_ends = vulkan_copy_ends,
        .fill = vulkan_fill,
        .launch = vulkan_launch,
        .launch_group = vulkan_launch_group,
        .note = vulkan_note,
        .mark = vulkan_mark,
        .elapsed_ns = vulkan_elapsed_ns,
        .finish = vulkan_finish,
        .signal = vulkan_signal,
        .poll = vulkan_poll,
        .take_printed = vulkan_take_printed,
};
