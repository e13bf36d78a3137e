#include "daemon/runner/vulkan/gaps.h"

#include <sys/mman.h>
#include <sys/resource.h>

/* No power of two, so that an index that wraps does not land in the next block. */
#define MAX_GAP_BYTES (998 * MIB)
/* A gap in whole large pages lets the device map the memory in large pages too. */
#define GAP_STEP (2 * MIB)

/* All gaps together may take half of the addresses that there are. */
static uint64_t widest_gap(uint64_t n_addresses, uint64_t step)
{
	uint64_t share = n_addresses / 2 / MAX_APART / 2;

	return MIN(share - share % step, MAX_GAP_BYTES);
}

void gaps_init(struct vulkan_context *vulkan, const VkQueueFamilyProperties *family)
{
	const VkPhysicalDeviceFeatures *features = &vulkan->features.v10.features;
	struct rlimit addresses;
	bool can_import =
	        vkGetDeviceProcAddr(vulkan->device, "vkGetMemoryHostPointerPropertiesEXT");

	getrlimit(RLIMIT_AS, &addresses);
	if (vulkan->base.info.kind == DEVICE_CPU)
		vulkan->gap_bytes =
		        can_import ? widest_gap(addresses.rlim_cur, GAPS_PAGE_BYTES) : 0;
	else if (features->sparseBinding && features->sparseResidencyBuffer &&
	         (family->queueFlags & VK_QUEUE_SPARSE_BINDING_BIT))
		vulkan->gap_bytes = widest_gap(vulkan->limits.sparseAddressSpaceSize, GAP_STEP);
}

void *gaps_map(const struct vulkan_context *vulkan, uint64_t size)
{
	char *start = mmap(NULL, size + 2 * vulkan->gap_bytes, PROT_NONE,
	                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED)
		return NULL;

	char *pages = start + vulkan->gap_bytes;
	if (!mprotect(pages, size, PROT_READ | PROT_WRITE))
		return pages;
	gaps_unmap(vulkan, pages, size);
	return NULL;
}

void gaps_unmap(const struct vulkan_context *vulkan, void *pages, uint64_t size)
{
	munmap((char *)pages - vulkan->gap_bytes, size + 2 * vulkan->gap_bytes);
}

static bool bind_sparsely(const struct vulkan_context *vulkan, const struct vulkan_memory *memory,
                          struct error *err)
{
	VkSparseMemoryBind range = {.resourceOffset = vulkan->gap_bytes,
	                            .size = memory->base.size,
	                            .memory = memory->handle};
	VkBindSparseInfo binding = {
	        .sType = VK_STRUCTURE_TYPE_BIND_SPARSE_INFO,
	        .bufferBindCount = 1,
	        .pBufferBinds = &(VkSparseBufferMemoryBindInfo){memory->sparse, 1, &range},
	};

	return vulkan_ok(vkQueueBindSparse(vulkan->queue, 1, &binding, VK_NULL_HANDLE),
	                 "set a buffer apart", err) &&
	       vulkan_ok(vkQueueWaitIdle(vulkan->queue), "set a buffer apart", err);
}

/* The sparse buffer is made only now, so that shaders without pointers never pay for it. */
bool gaps_expose(const struct vulkan_context *vulkan, struct vulkan_memory *memory,
                 struct error *err)
{
	VkBufferCreateInfo creation = {
	        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
	        .flags =
	                VK_BUFFER_CREATE_SPARSE_BINDING_BIT | VK_BUFFER_CREATE_SPARSE_RESIDENCY_BIT,
	        .size = memory->base.size + 2 * vulkan->gap_bytes,
	        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
	                 VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT,
	};
	VkMemoryRequirements needs;

	if (!memory->lacks_gaps)
		return true;
	if (!memory->sparse &&
	    !vulkan_ok(vkCreateBuffer(vulkan->device, &creation, NULL, &memory->sparse),
	               "set a buffer apart", err))
		return false;
	vkGetBufferMemoryRequirements(vulkan->device, memory->sparse, &needs);
	if ((needs.memoryTypeBits & BIT(memory->type)) && !(GAPS_PAGE_BYTES % needs.alignment)) {
		if (!bind_sparsely(vulkan, memory, err))
			return false;
		memory->address = vulkan_address_of(vulkan, memory->sparse) + vulkan->gap_bytes;
	}
	memory->lacks_gaps = false;
	return true;
}
