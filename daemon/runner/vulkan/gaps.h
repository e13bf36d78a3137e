/* Sets memory apart, for shaders that reach it through pointers. Vulkan does not let a program
 * choose addresses, so there are two ways:
 *
 *   A CPU device imports pages of our own, with inaccessible ones on both sides.
 *   A GPU gets the memory's address from a far larger sparse buffer, which has nothing else bound.
 *
 * A GPU without sparse buffers gets no gaps. */
#pragma once

#include "daemon/runner/vulkan/context.h"

/* Sparse buffers are bound in pages of this size, on every known device. */
#define GAPS_PAGE_BYTES (64 * KIB)

/* Sets `gap_bytes`. */
void gaps_init(struct vulkan_context *vulkan, const VkQueueFamilyProperties *family);

/* NULL if there is no memory. */
void *gaps_map(const struct vulkan_context *vulkan, uint64_t size);
void gaps_unmap(const struct vulkan_context *vulkan, void *pages, uint64_t size);

/* Call before a shader gets the memory's address, which this may change, but only once. */
bool gaps_expose(const struct vulkan_context *vulkan, struct vulkan_memory *memory,
                 struct error *err);
