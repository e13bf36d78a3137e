/* Groups of launches. One that repeats is recorded once, and the batch runs that recording many
 * times. */
#include "daemon/runner/vulkan/pace.h"

/* More in one batch would only keep it from starting. */
enum { MAX_REPLAYS = 64 };

/* A launch may need a command before its own; see ranges.h. */
enum { COMMANDS_A_LAUNCH = 2 };

struct group {
	const struct launch *launches;
	size_t count;
	size_t n_descriptors;
	double expected_ns;
};

static bool launch_each(struct context *context, const struct group *group, struct error *err)
{
	for (size_t i = 0; i < group->count; i++)
		if (!vulkan_launch(context, &group->launches[i], err))
			return false;
	return true;
}

/* Images are copied as their state demands, which a recording would not follow. */
static bool can_record(const struct vulkan_context *vulkan, struct group *group)
{
	group->n_descriptors = 0;
	group->expected_ns = 0;
	for (size_t i = 0; i < group->count; i++) {
		const struct launch *launch = &group->launches[i];

		group->n_descriptors += launch->n_bindings + MAX_OWN_DESCRIPTORS;
		group->expected_ns += pace_expect((const struct vulkan_module *)launch->module,
		                                  launch->shape->grid);
	}
	return !vulkan->images && group->count * COMMANDS_A_LAUNCH < BATCH_COMMANDS &&
	       group->n_descriptors <= BATCH_DESCRIPTORS &&
	       pace_room(&(struct pace){0}, group->expected_ns) > 1;
}

static bool record(struct vulkan_context *vulkan, const struct group *group,
                   VkCommandBuffer *commands, struct error *err)
{
	VkCommandBufferBeginInfo begin = {
	        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
	        .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
	        .pInheritanceInfo =
	                &(VkCommandBufferInheritanceInfo){
	                        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO},
	};
	struct submission *batch = vulkan->batch;
	VkCommandBuffer *loop = &batch->loops[batch->n_loops++];

	if ((!*loop && !recorder_allocate(vulkan, &batch->recorder,
	                                  VK_COMMAND_BUFFER_LEVEL_SECONDARY, loop, err)) ||
	    !commands_ok(vkBeginCommandBuffer(*loop, &begin), err))
		return false;
	/* So that the recording starts with a barrier, as each replay follows another. */
	batch->n_commands++;
	batch->ends_in_launches = false;
	batch->commands = *commands = *loop;
	bool ok = launch_each(&vulkan->base, group, err);
	batch->commands = batch->recorder.commands;
	return commands_ok(vkEndCommandBuffer(*loop), err) && ok;
}

/* Takes as many of the `times` as fit into a batch. */
static bool replay(struct vulkan_context *vulkan, const struct group *group, uint64_t *times,
                   struct error *err)
{
	size_t n_commands = vulkan->batch->n_loops < BATCH_LOOPS
	                            ? group->count * COMMANDS_A_LAUNCH + 1
	                            : BATCH_COMMANDS;
	VkCommandBuffer commands;

	if (!batches_make_room(vulkan, n_commands, group->n_descriptors, group->expected_ns, err))
		return false;

	struct pace *pace = &vulkan->batch->pace;
	uint64_t n_replays = MIN(MIN(*times, MAX_REPLAYS), pace_room(pace, group->expected_ns));
	if (!record(vulkan, group, &commands, err))
		return false;
	for (size_t i = 0; i < group->count; i++)
		pace_add(pace, (struct vulkan_module *)group->launches[i].module,
		         group->launches[i].shape->grid, n_replays - 1);
	for (uint64_t i = 0; i < n_replays; i++)
		vkCmdExecuteCommands(vulkan->batch->commands, 1, &commands);
	*times -= n_replays;
	return true;
}

bool vulkan_launch_group(struct context *context, const struct launch *launches, size_t count,
                         uint64_t times, struct error *err)
{
	struct vulkan_context *vulkan = vulkan_context(context);
	struct group group = {launches, .count = count};
	bool ok = true;

	while (ok && times) {
		if (times > 1 && can_record(vulkan, &group)) {
			ok = replay(vulkan, &group, &times, err);
		} else {
			ok = launch_each(context, &group, err);
			times--;
		}
	}
	return ok;
}
