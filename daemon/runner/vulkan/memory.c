#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/runner/vulkan/gaps.h"

enum {
	LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
	VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
	CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

/* The properties to look for, and those to settle for. */
static const VkMemoryPropertyFlags preferences[][2] = {
        [MEMORY_DEVICE] = {LOCAL, 0},
        [MEMORY_HOST] = {VISIBLE | CACHED, VISIBLE},
        [MEMORY_APART] = {LOCAL, 0},
        [MEMORY_MAPPED] = {LOCAL | VISIBLE, LOCAL},
        [MEMORY_ROW] = {LOCAL | VISIBLE, LOCAL},
        [MEMORY_SHARED] = {LOCAL, 0},
};

/* Drivers list their types best first. */
bool vulkan_choose_type(const struct vulkan_context *vulkan, enum memory_kind kind,
                        uint32_t allowed, uint32_t *type, VkMemoryPropertyFlags *wanted,
                        struct error *err)
{
	const VkPhysicalDeviceMemoryProperties *types = &vulkan->memory_types;

	for (size_t choice = 0; choice < ARRAY_LENGTH(preferences[kind]); choice++) {
		*wanted = preferences[kind][choice];
		for (*type = 0; *type < types->memoryTypeCount; ++*type)
			if ((allowed & BIT(*type)) &&
			    (types->memoryTypes[*type].propertyFlags & *wanted) == *wanted)
				return true;
	}
	return error_set(err, ERR_UNSUPPORTED, "the device has no fitting type of memory");
}

#define HOST_PAGES VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
#define DESCRIPTOR VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT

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

/* Memory that has a host address by now is imported, as in the next function. */
static bool create_buffer(const struct vulkan_context *vulkan, struct vulkan_memory *memory,
                          struct error *err)
{
	bool has_addresses = vulkan->features.v12.bufferDeviceAddress;
	VkExternalMemoryBufferCreateInfo external = {
	        VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL,
	        memory->is_shared ? DESCRIPTOR : HOST_PAGES};
	VkBufferCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
	        .pNext = memory->base.host || memory->is_shared ? &external : NULL,
	        .size = memory->base.size,
	        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
	                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
	                 VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT |
	                 VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT |
	                 (has_addresses ? VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT : 0),
	        .sharingMode = vulkan->n_families > 1 ? VK_SHARING_MODE_CONCURRENT
	                                              : VK_SHARING_MODE_EXCLUSIVE,
	        .queueFamilyIndexCount = vulkan->n_families,
	        .pQueueFamilyIndices = vulkan->families,
	};

	return vulkan_ok(vkCreateBuffer(vulkan->device, &creation, NULL, &memory->buffer),
	                 "make a buffer", err);
}

static bool back_buffer(const struct vulkan_context *vulkan, struct vulkan_memory *memory,
                        enum memory_kind kind, uint32_t types, struct error *err)
{
	bool has_addresses = vulkan->features.v12.bufferDeviceAddress;
	void *pages = memory->base.host;
	VkDevice device = vulkan->device;
	VkMemoryPropertyFlags properties;
	VkMemoryRequirements needs;

	vkGetBufferMemoryRequirements(device, memory->buffer, &needs);
	if (pages && needs.size > memory->base.size)
		return error_set(err, ERR_UNSUPPORTED, "the device cannot import these pages");
	if (!vulkan_choose_type(vulkan, kind, types & needs.memoryTypeBits, &memory->type,
	                        &properties, err))
		return false;

	VkImportMemoryHostPointerInfoEXT import = {
	        VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, NULL, HOST_PAGES, pages};
	VkExportMemoryAllocateInfo share = {VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, NULL,
	                                    DESCRIPTOR};
	VkImportMemoryFdInfoKHR adopt = {VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR, NULL,
	                                 DESCRIPTOR, memory->adopted_fd};
	VkMemoryAllocateFlagsInfo flags = {
	        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
	        .pNext = pages                ? (void *)&import
	                 : memory->adopted_fd ? (void *)&adopt
	                 : memory->is_shared  ? &share
	                                      : NULL,
	        .flags = has_addresses ? VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT : 0,
	};
	VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
	                                   pages ? memory->base.size : needs.size, memory->type};
	if (!vulkan_ok(vkAllocateMemory(device, &allocation, NULL, &memory->handle),
	               "allocate memory", err))
		return false;
	memory->adopted_fd = 0;
	if (!vulkan_ok(vkBindBufferMemory(device, memory->buffer, memory->handle, 0), "bind memory",
	               err))
		return false;
	if (has_addresses)
		memory->address = vulkan_address_of(vulkan, memory->buffer);
	return pages || !(properties & VISIBLE) ||
	       vulkan_ok(
	               vkMapMemory(device, memory->handle, 0, VK_WHOLE_SIZE, 0, &memory->base.host),
	               "map memory", err);
}

static struct memory *create(struct context *context, struct vulkan_memory wanted,
                             enum memory_kind kind, uint32_t types, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	struct vulkan_memory *memory = allocate(sizeof(*memory));

	*memory = wanted;
	if (create_buffer(vulkan, memory, err) && back_buffer(vulkan, memory, kind, types, err))
		return &memory->base;
	vulkan_free(context, &memory->base);
	return NULL;
}

static struct memory *create_on_own_pages(struct context *context, uint64_t size, struct error *err)
{
	const struct vulkan_context *vulkan = vulkan_context(context);
	struct vulkan_memory wanted = {{size, gaps_map(vulkan, size)}, .owns_pages = true};

	if (wanted.base.host)
		return create(context, wanted, MEMORY_HOST,
		              types_for_pages(vulkan, wanted.base.host, size), err);
	vulkan_ok(VK_ERROR_OUT_OF_HOST_MEMORY, "allocate memory", err);
	return NULL;
}

static PFN_vkGetMemoryFdKHR find_exporter(struct context *context)
{
	return (PFN_vkGetMemoryFdKHR)vkGetDeviceProcAddr(vulkan_context(context)->device,
	                                                 "vkGetMemoryFdKHR");
}

/* Shared memory needs no gaps, since no kernel gets a pointer to it; see readonly.h. Mapped memory
 * gets none, since NVIDIA's sparse buffers do not take it. */
static struct memory *try_allocate(struct context *context, enum memory_kind kind, uint64_t size,
                                   struct error *err)
{
	bool needs_gaps = kind == MEMORY_APART && vulkan_context(context)->gap_bytes;

	if (kind == MEMORY_SHARED && !find_exporter(context)) {
		error_format(err, ERR_UNSUPPORTED, "this device cannot keep read-only buffers");
		return NULL;
	}
	if (needs_gaps && context->info.kind == DEVICE_CPU)
		return create_on_own_pages(context, size, err);
	return create(context,
	              (struct vulkan_memory){.base.size = size,
	                                     .is_shared = kind == MEMORY_SHARED,
	                                     .lacks_gaps = needs_gaps},
	              kind, UINT32_MAX, err);
}

/* Once NVIDIA's driver has run out, it refuses that size until this process frees a block, however
 * much others have freed. */
struct memory *vulkan_allocate(struct context *context, enum memory_kind kind, uint64_t size,
                               struct error *err)
{
	struct memory *memory = try_allocate(context, kind, size, err);
	struct error ignored;

	if (!memory && err->kind == ERR_OUT_OF_MEMORY) {
		struct memory *token = try_allocate(
		        context, kind, roundup(MIN(size / 2 + 1, 16 * MIB), GAPS_PAGE_BYTES),
		        &ignored);

		if (token)
			vulkan_free(context, token);
	}
	return memory;
}

/* Drivers pin pages for writing. After failing to, NVIDIA's may allocate no more pinned memory. */
struct memory *vulkan_import(struct context *context, void *pages, uint64_t size, bool writable)
{
	uint32_t types = writable ? types_for_pages(vulkan_context(context), pages, size) : 0;
	struct error ignored;

	return types ? create(context, (struct vulkan_memory){.base = {size, pages}}, MEMORY_HOST,
	                      types, &ignored)
	             : NULL;
}

int vulkan_share(struct context *context, struct memory *base, struct error *err)
{
	VkMemoryGetFdInfoKHR request = {VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR, NULL,
	                                vulkan_memory(base)->handle, DESCRIPTOR};
	int fd;

	return vulkan_ok(find_exporter(context)(vulkan_context(context)->device, &request, &fd),
	                 "share a read-only buffer", err)
	               ? fd
	               : -1;
}

struct memory *vulkan_adopt(struct context *context, int fd, uint64_t size, struct error *err)
{
	struct vulkan_memory wanted = {
	        .base.size = size, .is_shared = true, .adopted_fd = fcntl(fd, F_DUPFD_CLOEXEC, 1)};

	if (wanted.adopted_fd > 0)
		return create(context, wanted, MEMORY_SHARED, UINT32_MAX, err);
	error_format(err, ERR_INTERNAL, "cannot map a read-only buffer: %m");
	return NULL;
}

void vulkan_free(struct context *context, struct memory *base)
{
	const struct vulkan_context *vulkan = vulkan_context(context);
	struct vulkan_memory *memory = vulkan_memory(base);

	vkDestroyBuffer(vulkan->device, memory->sparse, NULL);
	vkDestroyBuffer(vulkan->device, memory->buffer, NULL);
	vkFreeMemory(vulkan->device, memory->handle, NULL);
	if (memory->adopted_fd)
		close(memory->adopted_fd);
	if (memory->owns_pages)
		gaps_unmap(vulkan, base->host, base->size);
	free(memory);
}
