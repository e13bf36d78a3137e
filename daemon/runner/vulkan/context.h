/* What the parts of the Vulkan backend share. */
#pragma once

#include "daemon/runner/backend.h"
#include "daemon/runner/vulkan/features.h"

/* A batch is submitted when it has this many. */
enum { BATCH_COMMANDS = 256, BATCH_DESCRIPTORS = 8192, BATCH_LOOPS = 16, MAX_SETS = 32 };

/* Beside a shader's: for what it prints, and for the verdict on its loops. */
enum { MAX_OWN_DESCRIPTORS = 2 };

struct recorder {
	VkCommandPool pool;
	VkCommandBuffer commands;
	VkFence fence;
	VkEvent event;
	bool is_unfenced; /* the event shows when it has finished */
	uint64_t submitted_at;
};

/* How long a batch's launches are expected to take; see pace.h. */
struct pace {
	double expected_ns;
	struct paced_module {
		struct vulkan_module *module;
		double group_ns; /* as it was expected */
	} modules[BATCH_COMMANDS];
	size_t n_modules;
};

struct submission {
	struct recorder recorder;
	VkCommandBuffer commands; /* where commands go: the recorder's, or one of `loops` */
	VkCommandBuffer loops[BATCH_LOOPS];
	size_t n_loops;
	VkDescriptorPool descriptors;
	size_t n_commands;
	size_t n_descriptors;
	bool ends_in_launches;   /* nothing else has come since the last barrier */
	struct memory *verdicts; /* NULL unless the driver may cut loops; see loop_guard.h */
	size_t n_verdicts;
	struct pace pace;
	struct submission *prev, *next;
};

struct copy_queue {
	VkQueue queue; /* NULL if the device has none */
	struct recorder recorder;
	bool is_recording;
};

struct vulkan_context {
	struct context base;
	VkPhysicalDevice physical;
	VkPhysicalDeviceLimits limits;
	VkPhysicalDeviceMemoryProperties memory_types;
	struct features features;
	VkDevice device;
	uint32_t families[2]; /* of `queue`, and of the copy queues if there are any */
	uint32_t n_families;
	VkQueue queue;
	struct copy_queue copy_queues[N_COPY_QUEUES];

	bool cuts_loops;
	bool was_cut; /* since the last finish() */
	uint32_t clock_bits;
	uint64_t gap_bytes; /* 0 if memory cannot be set apart; see gaps.h */

	struct submission *batch; /* the one being recorded */
	struct submission *running;
	struct submission *spent; /* unfenced and finished, but not yet fit to be used again */
	struct submission *idle;
	VkFence probe; /* see recorder.c */
	bool is_probing;
	size_t n_unfenced; /* submissions in a row */
	uint64_t last_serial, passed_serial;
	uint64_t passed_at;
	bool has_failed; /* commands did, and every later one fails in the same way */
	struct error failure;
	VkQueryPool marks;
	unsigned last_mark;
	bool is_at_start_mark; /* no command has come since a mark that starts a timed run */
	struct image *images;
	struct texel_view *texel_views;
	VkSampler samplers[N_FILTERS][N_ADDRESS_MODES][2][2]; /* by is_normalized and is_integer */
	struct memory *printed;  /* a struct printed_records, once a shader that prints is loaded */
	uint64_t printed_serial; /* of the last batch that may print */
	struct memory *nothing;  /* stands in for null and empty buffers; see ranges.h */
	struct bytes values;     /* scratch, for one launch */
	struct bytes handles;
};

struct vulkan_memory {
	struct memory base;
	VkBuffer buffer;
	VkDeviceMemory handle;
	uint32_t type;
	VkDeviceAddress address;
	bool is_shared;
	int adopted_fd;  /* until the driver has taken it over; else 0 */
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
	bool can_slice;  /* it does not ask for the size of its grid, which a slice would change */
	double group_ns; /* 0 until it has run */
	bool prints;
	uint32_t printed_binding; /* in set 0 */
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
/* Once commands are under way, no failure leaves a state to go on from. */
bool commands_ok(VkResult result, struct error *err);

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
int vulkan_share(struct context *context, struct memory *base, struct error *err);
struct memory *vulkan_adopt(struct context *context, int fd, uint64_t size, struct error *err);

struct module *vulkan_load(struct context *context, const struct program *program,
                           struct error *err);
void vulkan_unload(struct context *context, struct module *base);
bool vulkan_launch(struct context *context, const struct launch *launch, struct error *err);
bool vulkan_launch_group(struct context *context, const struct launch *launches, size_t count,
                         uint64_t times, struct error *err);

/* An image, texel buffer or sampler that the shader does not use gets none, and may be null. */
static inline bool has_descriptor(const struct parameter *parameter)
{
	return parameter_is_block(parameter) ||
	       (parameter->kind != PARAMETER_VALUE && parameter->is_used);
}

static inline VkDescriptorType descriptor_type(enum parameter_kind kind)
{
	static const VkDescriptorType types[PARAMETER_N_KINDS] = {
	        [PARAMETER_STORAGE_BUFFER] = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
	        [PARAMETER_UNIFORM_BUFFER] = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
	        [PARAMETER_STORAGE_IMAGE] = VK_DESCRIPTOR_TYPE_STORAGE_IMAGE,
	        [PARAMETER_STORAGE_TEXELS] = VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER,
	        [PARAMETER_UNIFORM_TEXELS] = VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
	        [PARAMETER_COMBINED_IMAGE] = VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER,
	        [PARAMETER_SAMPLED_IMAGE] = VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE,
	        [PARAMETER_SAMPLER] = VK_DESCRIPTOR_TYPE_SAMPLER,
	};

	return types[kind];
}

bool recorder_create(const struct vulkan_context *vulkan, struct recorder *recorder,
                     uint32_t family, struct error *err);
bool recorder_allocate(const struct vulkan_context *vulkan, const struct recorder *recorder,
                       VkCommandBufferLevel level, VkCommandBuffer *commands, struct error *err);
bool recorder_begin(const struct vulkan_context *vulkan, struct recorder *recorder,
                    struct error *err);
/* The host will see all that these stages write. */
bool recorder_submit(struct recorder *recorder, VkQueue queue, VkPipelineStageFlags stages,
                     struct error *err);
bool recorder_poll(struct vulkan_context *vulkan, const struct recorder *recorder, bool *has_passed,
                   struct error *err);
/* Once all have finished: lets a fence say so for those that had none. */
bool recorders_confirm(struct vulkan_context *vulkan);
/* Call at the start, right after a submission, so that the first fault is reported at once. */
bool recorders_start_watch(struct vulkan_context *vulkan, struct error *err);

bool batches_init(struct vulkan_context *vulkan, struct error *err);
/* Submits the batch unless it has room for so much more. `ns` is 0 for what launches nothing. */
bool batches_make_room(struct vulkan_context *vulkan, size_t n_commands, size_t n_descriptors,
                       double ns, struct error *err);
/* Readies the batch for a launch that, unless it is independent, sees all earlier commands. */
void batches_add_launch(struct vulkan_context *vulkan, size_t n_descriptors, bool is_independent);
/* Both, for a command that is no launch. */
bool vulkan_begin_command(struct vulkan_context *vulkan, struct error *err);
bool batches_signal(struct vulkan_context *vulkan, uint64_t *fence, struct error *err);
bool batches_poll(struct vulkan_context *vulkan, uint64_t fence, bool *has_passed,
                  struct error *err);
/* Call before destroying anything that a batch has used. */
void batches_reclaim(struct vulkan_context *vulkan);
bool batches_finish(struct vulkan_context *vulkan, struct error *err);

bool vulkan_transfer(struct context *context, enum device_queue queue, struct slice to,
                     struct slice from, struct error *err);
bool vulkan_signal(struct context *context, enum device_queue queue, uint64_t *fence,
                   struct error *err);
bool vulkan_poll(struct context *context, enum device_queue queue, uint64_t fence, bool *has_passed,
                 struct error *err);
bool vulkan_copy_rows(struct context *context, const struct slice *to, const struct slice *from,
                      size_t count, struct error *err);
bool vulkan_note(struct context *context, struct memory *memory, uint32_t word, struct error *err);
bool vulkan_copy(struct context *context, struct slice to, struct slice from, struct error *err);
bool vulkan_copy_ends(struct context *context, struct slice to, struct slice from,
                      struct error *err);
bool vulkan_fill(struct context *context, struct slice slice, uint32_t word, struct error *err);
bool vulkan_mark(struct context *context, unsigned index, struct error *err);
/* Sets the last mark anew, so that the commands since then are not timed. */
bool vulkan_mark_again(struct vulkan_context *vulkan, struct error *err);
bool vulkan_elapsed_ns(struct context *context, unsigned index, uint64_t *ns, struct error *err);
bool vulkan_finish(struct context *context, struct error *err);

bool vulkan_catch_printed(struct vulkan_context *vulkan, struct error *err);
void vulkan_take_printed(struct context *context, struct bytes *printed);
