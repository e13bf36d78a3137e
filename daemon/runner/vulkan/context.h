/* What the parts of the Vulkan backend share. */
#pragma once

#include "daemon/runner/backend.h"
#include "daemon/runner/vulkan/features.h"

/* A batch is submitted when it has this many, and the other one is recorded meanwhile. */
enum { BATCH_COMMANDS = 256, BATCH_DESCRIPTORS = 8192, MAX_SETS = 32 };

struct batch {
	VkCommandPool command_pool;
	VkCommandBuffer commands;
	VkDescriptorPool descriptors;
	VkFence fence;
	bool is_running;
	size_t n_commands;
	size_t n_descriptors;
	struct memory *verdicts; /* NULL unless the driver may cut loops; see loop_guard.h */
	size_t n_verdicts;
};

struct vulkan_context {
	struct context base;
	VkPhysicalDevice physical;
	VkPhysicalDeviceLimits limits;
	VkPhysicalDeviceMemoryProperties memory_types;
	struct features features;
	VkDevice device;
	VkQueue queue;

	bool cuts_loops;
	bool was_cut; /* since the last finish() */
	uint32_t clock_bits;
	uint64_t gap_bytes; /* 0 if memory cannot be set apart; see gaps.h */

	struct batch batches[2];
	struct batch *batch; /* the one being recorded */
	VkQueryPool marks;
	struct image *images;
	struct memory *nothing; /* stands in for null and empty buffers; see ranges.h */
	struct bytes values;    /* scratch, for one launch */
	struct bytes views;
};

struct vulkan_memory {
	struct memory base;
	VkBuffer buffer;
	VkDeviceMemory handle;
	uint32_t type;
	VkDeviceAddress address;
	bool owns_pages; /* from gaps_map() */
	bool lacks_gaps; /* until gaps_expose() */
	VkBuffer sparse;
};

struct vulkan_module {
	struct module base;
	VkDescriptorSetLayout sets[MAX_SETS];
	uint32_t n_sets;
	VkPipelineLayout layout;
	VkPipeline pipeline;
	bool is_guarded;
	uint32_t guard_binding; /* in set 0 */
};

static inline struct vulkan_context *vulkan_context(struct context *context)
{
	return (struct vulkan_context *)context;
}

static inline struct vulkan_memory *vulkan_memory(struct memory *memory)
{
	return (struct vulkan_memory *)memory;
}

static inline VkDeviceAddress vulkan_address_of(const struct vulkan_context *vulkan,
                                                VkBuffer buffer)
{
	VkBufferDeviceAddressInfo query = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL,
	                                   buffer};

	return vkGetBufferDeviceAddress(vulkan->device, &query);
}

/* `doing` completes "cannot ...". */
bool vulkan_ok(VkResult result, const char *doing, struct error *err);

bool vulkan_discover(struct bytes *infos, struct error *err);
struct context *vulkan_open(const struct device_info *info, struct error *err);

struct memory *vulkan_allocate(struct context *context, enum memory_kind kind, uint64_t size,
                               struct error *err);
/* Sets the properties that were asked of the type that it chooses. */
bool vulkan_choose_type(const struct vulkan_context *vulkan, enum memory_kind kind,
                        uint32_t allowed, uint32_t *type, VkMemoryPropertyFlags *wanted,
                        struct error *err);
struct memory *vulkan_import(struct context *context, void *pages, uint64_t size, bool writable);
void vulkan_free(struct context *context, struct memory *base);

struct module *vulkan_load(struct context *context, const struct program *program,
                           struct error *err);
void vulkan_unload(struct context *context, struct module *base);
bool vulkan_launch(struct context *context, const struct launch *launch, struct error *err);

static inline VkDescriptorType descriptor_type(enum parameter_kind kind)
{
	return kind == PARAMETER_STORAGE_IMAGE    ? VK_DESCRIPTOR_TYPE_STORAGE_IMAGE
	       : kind == PARAMETER_UNIFORM_BUFFER ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
	                                          : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

bool vulkan_init_batches(struct vulkan_context *vulkan, uint32_t queue_family, struct error *err);
/* Readies a batch for a command that sees all earlier ones. */
bool vulkan_begin_command(struct vulkan_context *vulkan, size_t n_descriptors, struct error *err);
bool vulkan_copy(struct context *context, struct slice to, struct slice from, struct error *err);
bool vulkan_copy_ends(struct context *context, struct slice to, struct slice from,
                      struct error *err);
bool vulkan_fill(struct context *context, struct slice slice, uint32_t word, struct error *err);
bool vulkan_mark(struct context *context, unsigned index, struct error *err);
bool vulkan_elapsed_ns(struct context *context, unsigned index, uint64_t *ns, struct error *err);
bool vulkan_finish(struct context *context, struct error *err);
