/* Commands are recorded into a batch, which is submitted when it is full or when its results are
 * wanted. The next one is recorded meanwhile. A batch's serial number is the fence behind it. */
#include <stdlib.h>
#include <utlist.h>

#include "daemon/runner/vulkan/loop_guard.h"
#include "daemon/runner/vulkan/pace.h"
#include "daemon/runner/wait.h"

/* A fence raises an interrupt, which in a virtual machine holds up one core for 40 us. If that is
 * a core that polls, a small job takes twice as long. So most batches only set an event. They are
 * used again once a later fence has passed. */
enum { MAX_UNFENCED = 3 };

static const VkPipelineStageFlags device_stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;

static bool create_batch(struct vulkan_context *vulkan, struct error *err)
{
	struct submission *batch = allocate(sizeof(*batch));
	VkDescriptorPoolSize sizes[PARAMETER_N_KINDS - PARAMETER_STORAGE_BUFFER];
	VkDescriptorPoolCreateInfo descriptors = {
	        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
	        .maxSets = BATCH_COMMANDS * MAX_SETS,
	        .poolSizeCount = ARRAY_LENGTH(sizes),
	        .pPoolSizes = sizes,
	};

	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++)
		sizes[i] = (VkDescriptorPoolSize){descriptor_type(PARAMETER_STORAGE_BUFFER + i),
		                                  BATCH_DESCRIPTORS};
	DL_PREPEND(vulkan->idle, batch);
	if (vulkan->cuts_loops)
		batch->verdicts =
		        vulkan_allocate(&vulkan->base, MEMORY_HOST,
		                        BATCH_COMMANDS * sizeof(struct loop_verdict), err);
	if (vulkan->cuts_loops && !batch->verdicts)
		return commands_ok(VK_ERROR_OUT_OF_HOST_MEMORY, err);
	return recorder_create(vulkan, &batch->recorder, vulkan->families[0], err) &&
	       commands_ok(vkCreateDescriptorPool(vulkan->device, &descriptors, NULL,
	                                          &batch->descriptors),
	                   err);
}

static bool start_recording(struct vulkan_context *vulkan, struct error *err)
{
	if (!vulkan->idle && !create_batch(vulkan, err))
		return false;

	struct submission *batch = vulkan->batch = vulkan->idle;
	DL_DELETE(vulkan->idle, batch);
	if (batch->n_descriptors)
		vkResetDescriptorPool(vulkan->device, batch->descriptors, 0);
	batch->n_commands = batch->n_descriptors = batch->n_verdicts = batch->n_loops = 0;
	batch->ends_in_launches = false;
	batch->commands = batch->recorder.commands;
	return recorder_begin(vulkan, &batch->recorder, err);
}

static void reuse_spent(struct vulkan_context *vulkan)
{
	DL_CONCAT(vulkan->idle, vulkan->spent);
	vulkan->spent = NULL;
}

void batches_reclaim(struct vulkan_context *vulkan)
{
	if (vulkan->spent && !vulkan->running && recorders_confirm(vulkan))
		reuse_spent(vulkan);
}

/* A batch that failed is in no state to take more commands, or to be sent again. */
static bool fail_for_good(struct vulkan_context *vulkan, const struct error *err)
{
	vulkan->has_failed = true;
	vulkan->failure = *err;
	return false;
}

static bool is_working(const struct vulkan_context *vulkan, struct error *err)
{
	if (vulkan->has_failed)
		*err = vulkan->failure;
	return !vulkan->has_failed;
}

/* Retires the oldest batch that is running, if it has finished. */
static bool poll_oldest(struct vulkan_context *vulkan, bool *has_passed, struct error *err)
{
	struct submission *batch = vulkan->running;

	if (!recorder_poll(vulkan, &batch->recorder, has_passed, err))
		return fail_for_good(vulkan, err);
	if (!*has_passed)
		return true;

	uint64_t now = monotonic_ns();
	pace_learn(&batch->pace, now - MAX(batch->recorder.submitted_at, vulkan->passed_at));
	vulkan->passed_at = now;
	vulkan->passed_serial++;
	vulkan->was_cut |=
	        batch->n_verdicts && loop_guard_was_cut(batch->verdicts->host, batch->n_verdicts);
	DL_DELETE(vulkan->running, batch);
	DL_PREPEND(vulkan->spent, batch);
	if (!batch->recorder.is_unfenced)
		reuse_spent(vulkan);
	return true;
}

static bool wait_until(struct vulkan_context *vulkan, uint64_t serial, struct error *err)
{
	uint64_t waiting_since = 0;
	bool has_passed;

	while (vulkan->passed_serial < serial) {
		if (!poll_oldest(vulkan, &has_passed, err))
			return false;
		if (!has_passed)
			wait_a_little(&waiting_since);
	}
	return true;
}

/* With `waits`, it returns only when the batches before this one have finished. */
static bool submit(struct vulkan_context *vulkan, bool waits, struct error *err)
{
	struct submission *batch = vulkan->batch;

	if (!is_working(vulkan, err))
		return false;
	if (!batch->n_commands)
		return true;
	batch->recorder.is_unfenced =
	        vulkan->base.info.kind != DEVICE_CPU && !waits && vulkan->n_unfenced < MAX_UNFENCED;
	vulkan->n_unfenced = batch->recorder.is_unfenced ? vulkan->n_unfenced + 1 : 0;
	if (!recorder_submit(&batch->recorder, vulkan->queue, device_stages, err))
		return fail_for_good(vulkan, err);
	DL_APPEND(vulkan->running, batch);
	vulkan->last_serial++;
	return (!waits || wait_until(vulkan, vulkan->last_serial - 1, err)) &&
	       (start_recording(vulkan, err) || fail_for_good(vulkan, err));
}

bool batches_make_room(struct vulkan_context *vulkan, size_t n_commands, size_t n_descriptors,
                       double ns, struct error *err)
{
	const struct submission *batch = vulkan->batch;
	bool has_room = batch->n_commands + n_commands <= BATCH_COMMANDS &&
	                batch->n_descriptors + n_descriptors <= BATCH_DESCRIPTORS &&
	                (!ns || pace_room(&batch->pace, ns));

	if (!is_working(vulkan, err))
		return false;
	/* A loop's commands have had their room made for them. */
	return has_room || batch->commands != batch->recorder.commands || submit(vulkan, true, err);
}

/* Leaving the copy engine's stage out more than halves the cost of a barrier. */
static void add_barrier(VkCommandBuffer commands, bool is_between_launches)
{
	VkPipelineStageFlags stages =
	        is_between_launches ? VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT : device_stages;
	VkMemoryBarrier any = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_MEMORY_WRITE_BIT,
	                       VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
	VkMemoryBarrier shaders = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
	                           VK_ACCESS_SHADER_WRITE_BIT,
	                           VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT |
	                                   VK_ACCESS_UNIFORM_READ_BIT};

	vkCmdPipelineBarrier(commands, stages, stages, 0, 1, is_between_launches ? &shaders : &any,
	                     0, NULL, 0, NULL);
}

/* After a wait, the first command needs no barrier. */
static void add_command(struct vulkan_context *vulkan, bool is_launch, bool is_independent)
{
	struct submission *batch = vulkan->batch;

	if (batch->n_commands ? !is_independent : vulkan->running != NULL)
		add_barrier(batch->commands, is_launch && batch->ends_in_launches);
	batch->ends_in_launches = is_launch && (batch->ends_in_launches || !is_independent);
	batch->n_commands++;
	vulkan->is_at_start_mark = false;
}

void batches_add_launch(struct vulkan_context *vulkan, size_t n_descriptors, bool is_independent)
{
	add_command(vulkan, true, is_independent);
	vulkan->batch->n_descriptors += n_descriptors;
}

bool vulkan_begin_command(struct vulkan_context *vulkan, struct error *err)
{
	if (!batches_make_room(vulkan, 1, 0, 0, err))
		return false;
	add_command(vulkan, false, false);
	return true;
}

bool batches_signal(struct vulkan_context *vulkan, uint64_t *fence, struct error *err)
{
	bool ok = submit(vulkan, false, err);

	*fence = vulkan->last_serial;
	return ok;
}

bool batches_poll(struct vulkan_context *vulkan, uint64_t fence, bool *has_passed,
                  struct error *err)
{
	if (vulkan->passed_serial < fence && !is_working(vulkan, err))
		return false;
	for (*has_passed = true; *has_passed && vulkan->passed_serial < fence;)
		if (!poll_oldest(vulkan, has_passed, err))
			return false;
	return true;
}

bool batches_finish(struct vulkan_context *vulkan, struct error *err)
{
	return submit(vulkan, true, err) && wait_until(vulkan, vulkan->last_serial, err);
}

/* A batch's first use takes milliseconds, so all that small jobs go round in are used here. */
bool batches_init(struct vulkan_context *vulkan, struct error *err)
{
	uint64_t fence;

	vulkan->last_serial = vulkan->passed_serial = 1;

	bool ok = start_recording(vulkan, err);
	for (int i = 0; ok && vulkan->base.info.kind != DEVICE_CPU && i <= MAX_UNFENCED + 1; i++)
		ok = vulkan_begin_command(vulkan, err) && batches_signal(vulkan, &fence, err) &&
		     recorders_start_watch(vulkan, err) && wait_until(vulkan, fence, err);
	return ok;
}
