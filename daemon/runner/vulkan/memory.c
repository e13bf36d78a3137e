#include <stdlib.h>

#include "daemon/runner/vulkan/context.h"

enum {
	LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
	VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
	CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

/* The properties to look for, and those to settle for. */
static const VkMemoryPropertyFlags wishes[][2] = {
        [MEMORY_DEVICE] = {LOCAL, 0},
        [MEMORY_HOST] = {VISIBLE | CACHED, VISIBLE},
        [MEMORY_MAPPED] = {LOCAL | VISIBLE, LOCAL},
};

/* Drivers list their types best first. */
bool vulkan_choose_type(const struct vulkan_context *vulkan, enum memory_kind kind,
                        uint32_t allowed, uint32_t *type, VkMemoryPropertyFlags *wanted,
                        struct error *err)
{
	const VkPhysicalDeviceMemoryProperties *types = &vulkan->memory_types;

	for (size_t wish = 0; wish < ARRAY_LENGTH(wishes[kind]); wish++) {
		*wanted = wishes[kind][wish];
		for (*type = 0; *type < types->memoryTypeCount; ++*type)
			if ((allowed & BIT(*type)) &&
			    (types->memoryTypes[*type].propertyFlags & *wanted) == *wanted)
				return true;
	}
	return error_set(err, ERR_UNSUPPORTED, "the device has no fitting type of memory");
}

static bool create_buffer(const struct vulkan_context *vulkan, struct vulkan_memory *memory,
                          struct error *err)
{
	bool has_addresses = vulkan->features.v12.bufferDeviceAddress;
	VkBufferCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
	        .size = memory->base.size,
	        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
	                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
	                 (has_addresses ? VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT : 0),
	};

	return vulkan_ok(vkCreateBuffer(vulkan->device, &creation, NULL, &memory->buffer),
	                 "make a buffer", err);
}

static bool back_buffer(const struct vulkan_context *vulkan, struct vulkan_memory *memory,
                        enum memory_kind kind, struct error *err)
{
	bool has_addresses = vulkan->features.v12.bufferDeviceAddress;
	VkDevice device = vulkan->device;
	VkMemoryPropertyFlags properties;
	VkMemoryRequirements needs;

	vkGetBufferMemoryRequirements(device, memory->buffer, &needs);
	VkMemoryAllocateFlagsInfo flags = {
	        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
	        .flags = has_addresses ? VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT : 0,
	};
	VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
	                                   needs.size, 0};
	if (!vulkan_choose_type(vulkan, kind, needs.memoryTypeBits, &allocation.memoryTypeIndex,
	                        &properties, err) ||
	    !vulkan_ok(vkAllocateMemory(device, &allocation, NULL, &memory->handle),
	               "allocate memory", err) ||
	    !vulkan_ok(vkBindBufferMemory(device, memory->buffer, memory->handle, 0), "bind memory",
	               err))
		return false;

	VkBufferDeviceAddressInfo query = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL,
	                                   memory->buffer};
	if (has_addresses)
		memory->address = vkGetBufferDeviceAddress(device, &query);
	return !(properties & VISIBLE) ||
	       vulkan_ok(
	               vkMapMemory(device, memory->handle, 0, VK_WHOLE_SIZE, 0, &memory->base.host),
	               "map memory", err);
}

static struct memory *try_allocate(struct context *context, enum memory_kind kind, uint64_t size,
                                   struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	struct vulkan_memory *memory = allocate(sizeof(*memory));

	memory->base.size = size;
	if (create_buffer(vulkan, memory, err) && back_buffer(vulkan, memory, kind, err))
		return &memory->base;
	vulkan_free(context, &memory->base);
	return NULL;
}

/* Once NVIDIA's driver has run out, it refuses that size until this process frees a block, however
 * much others have freed. */
struct memory *vulkan_allocate(struct context *context, enum memory_kind kind, uint64_t size,
                               struct error *err)
{
	struct memory *memory = try_allocate(context, kind, size, err);
	struct error ignored;

	if (!memory && err->kind == ERR_OUT_OF_MEMORY) {
		struct memory *token =
		        try_allocate(context, kind, MIN(size / 2 + 1, 16 * MIB), &ignored);

		if (token)
			vulkan_free(context, token);
	}
	return memory;
}

#define HOST_PAGES VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT

/* The memory types that can hold these pages; none without the extension. */
static uint32_t types_for_pages(const struct vulkan_context *vulkan, void *pages, uint64_t size)
{
	PFN_vkGetMemoryHostPointerPropertiesEXT query =
	        (PFN_vkGetMemoryHostPointerPropertiesEXT)vkGetDeviceProcAddr(
	                vulkan->device, "vkGetMemoryHostPointerPropertiesEXT");
	VkMemoryHostPointerPropertiesEXT found = {
	        .sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
	VkPhysicalDeviceExternalMemoryHostPropertiesEXT rules = {
	        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
	VkPhysicalDeviceProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
	                                          .pNext = &rules};

	if (!query)
		return 0;
	vkGetPhysicalDeviceProperties2(vulkan->physical, &properties);
	if (((uintptr_t)pages | size) % rules.minImportedHostPointerAlignment ||
	    query(vulkan->device, HOST_PAGES, pages, &found) != VK_SUCCESS)
		return 0;
	return found.memoryTypeBits;
}

static bool import_pages(const struct vulkan_context *vulkan, struct vulkan_memory *memory,
                         uint32_t types)
{
	VkExternalMemoryBufferCreateInfo external = {
	        VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL, HOST_PAGES};
	VkBufferCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
	        .pNext = &external,
	        .size = memory->base.size,
	        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
	};
	VkImportMemoryHostPointerInfoEXT import = {
	        VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, NULL, HOST_PAGES,
	        memory->base.host};
	VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &import,
	                                   memory->base.size, 0};
	VkMemoryPropertyFlags properties;
	VkMemoryRequirements needs;
	struct error ignored;

	if (vkCreateBuffer(vulkan->device, &creation, NULL, &memory->buffer) != VK_SUCCESS)
		return false;
	vkGetBufferMemoryRequirements(vulkan->device, memory->buffer, &needs);
	return needs.size <= memory->base.size &&
	       vulkan_choose_type(vulkan, MEMORY_HOST, types & needs.memoryTypeBits,
	                          &allocation.memoryTypeIndex, &properties, &ignored) &&
	       vkAllocateMemory(vulkan->device, &allocation, NULL, &memory->handle) == VK_SUCCESS &&
	       vkBindBufferMemory(vulkan->device, memory->buffer, memory->handle, 0) == VK_SUCCESS;
}

struct memory *vulkan_import(struct context *context, void *pages, uint64_t size,
                             UNUSED bool writable)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	uint32_t types = types_for_pages(vulkan, pages, size);

	if (!types)
		return NULL;
	struct vulkan_memory *memory = allocate(sizeof(*memory));
	memory->base = (struct memory){size, pages};
	if (import_pages(vulkan, memory, types))
		return &memory->base;
	vulkan_free(context, &memory->base);
	return NULL;
}

void vulkan_free(struct context *context, struct memory *base)
{
	VkDevice device = vulkan_context(context)->device;
	struct vulkan_memory *memory = vulkan_memory(base);

	vkDestroyBuffer(device, memory->buffer, NULL);
	vkFreeMemory(device, memory->handle, NULL);
	free(memory);
}
