#include "daemon/prepare/bind.h"

#include <inttypes.h>

#include "daemon/prepare/arguments.h"
#include "daemon/prepare/dimensions.h"
#include "daemon/prepare/fit.h"
#include "daemon/prepare/scalars.h"
#include "daemon/prepare/views.h"

enum { DATA_ALIGNMENT = 8 };

struct binder {
	const struct job_spec *job;
	const struct compiled_kernel *kernels;
	const struct device_info *device;
	struct bytes commands;
	struct bytes bindings;
	struct bytes data;
	struct bytes blocks;
	struct patches patches;
	size_t n_depths;
	uint64_t value_bytes;
	struct arena arena;
	struct error *err;
};

bool bind_check_buffers(const struct job_spec *job, const struct device_info *device,
                        struct error *err)
{
	uint64_t total = 0;

	if (job->thread_memory.heap_bytes > device->memory_bytes) {
		error_format(err, ERR_OUT_OF_MEMORY, "this device has %" PRIu64 " bytes in all",
		             device->memory_bytes);
		return error_locate(err, "heap_bytes");
	}
	for (size_t i = 0; i < job->n_buffers; i++) {
		const struct buffer_spec *buffer = &job->buffers[i];

		/* A view and its whole have their memory already. */
		total += buffer->origin == STATED && buffer->source != SOURCE_VIEW ? buffer->size
		                                                                   : 0;
		if (buffer->size > device->max_buffer_bytes)
			error_format(err, ERR_LIMIT,
			             "\"%s\" has %" PRIu64 " bytes; this device takes %" PRIu64
			             " in one buffer",
			             buffer->name, buffer->size, device->max_buffer_bytes);
		else if (total > device->memory_bytes)
			error_format(err, ERR_OUT_OF_MEMORY,
			             "with \"%s\" the buffers take %" PRIu64
			             " bytes; this device has %" PRIu64 " in all",
			             buffer->name, total, device->memory_bytes);
		else
			continue;
		return error_locate(err, "buffers.%s", buffer->name);
	}
	return true;
}

/* Returns where in the data it went. With no `source`, it is zeros. */
static uint64_t add_data(struct binder *binder, const void *source, size_t size)
{
	struct bytes *data = &binder->data;
	uint64_t at = data->size;

	if (source)
		bytes_append(data, source, size);
	bytes_append_zeros(data, at + roundup(size, DATA_ALIGNMENT) - data->size);
	return at;
}

static bool bind_buffer(struct binder *binder, const struct buffer_spec *spec,
                        struct plan_buffer *buffer)
{
	*buffer = (struct plan_buffer){
	        .size = spec->size,
	        .dtype = spec->dtype,
	        .source = spec->source,
	        .output = spec->output,
	        .may_grow = spec->may_grow,
	        .is_eager = spec->is_eager,
	        .to_offset = spec->to.offset,
	        .whole = spec->whole,
	        .target = spec->target,
	        .is_in_place = buffer_home(spec),
	        .is_from_device = spec->source == SOURCE_REGION && spec->from.is_on_device,
	        .is_to_device = spec->to.is_on_device,
	        .is_kept = buffer_is_newly_kept(spec),
	        .is_exported = spec->is_exported,
	        .is_readonly = spec->is_readonly,
	        .is_shared = spec->is_shared,
	};
	if (spec->source == SOURCE_INLINE)
		buffer->from_offset = add_data(binder, spec->data, spec->size);
	if (spec->source == SOURCE_REGION || spec->source == SOURCE_VIEW)
		buffer->from_offset = spec->from.offset;
	if (spec->source != SOURCE_FILL)
		return true;
	buffer->from_offset = add_data(binder, NULL, dtype_size(spec->dtype));
	return store_fill(&binder->patches, spec, binder->data.data, buffer->from_offset,
	                  binder->err) ||
	       error_locate(binder->err, "buffers.%s.fill", spec->name);
}

static size_t count_patches(const struct bytes *patches)
{
	return patches->size / sizeof(struct plan_patch);
}

static size_t count_commands(const struct binder *binder)
{
	return binder->commands.size / sizeof(struct plan_command);
}

static size_t count_bindings(const struct binder *binder)
{
	return binder->bindings.size / sizeof(struct plan_binding);
}

/* Returns the command's index. Its bindings and its body are all that end_command() finds after it.
 */
static size_t begin_command(struct binder *binder, const struct step_spec *step,
                            struct plan_command command)
{
	command.step = step->number;
	command.first_binding = count_bindings(binder);
	bytes_append(&binder->commands, &command, sizeof(command));
	return count_commands(binder) - 1;
}

static struct plan_command *end_command(struct binder *binder, size_t index)
{
	struct plan_command *command = (struct plan_command *)binder->commands.data + index;

	command->length = count_commands(binder) - index - 1;
	command->n_bindings = count_bindings(binder) - command->first_binding;
	return command;
}

static bool admit_values(struct binder *binder, uint32_t size)
{
	if (size > binder->device->max_value_bytes)
		return error_set(binder->err, ERR_LIMIT,
		                 "the kernel takes %u bytes of values; this device passes %u", size,
		                 binder->device->max_value_bytes);
	return count_value_bytes(&binder->value_bytes, size, binder->err);
}

static bool bind_launch(struct binder *binder, const struct step_spec *step)
{
	const struct compiled_kernel *kernel = &binder->kernels[step->launch.kernel];
	const struct signature *signature = &kernel->program->entries[kernel->reference.entry];
	struct plan_launch launch = {.kernel = step->launch.kernel,
	                             .first_index = count_patches(&binder->patches.of_loops)};

	if (!admit_values(binder, signature->value_bytes)) {
		job_locate_step(binder->job, step->number, ".args", binder->err);
		return false;
	}
	launch.values = add_data(binder, NULL, signature->value_bytes);

	size_t index = begin_command(binder, step, (struct plan_command){.kind = COMMAND_LAUNCH});
	struct argument_binder arguments = {
	        .job = binder->job,
	        .device = binder->device,
	        .signature = signature,
	        .bindings = &binder->bindings,
	        .blocks = &binder->blocks,
	        .arena = &binder->arena,
	        .values = binder->data.data + launch.values,
	        .value_bytes = signature->value_bytes,
	        .values_at = launch.values,
	        .block = NO_BUFFER,
	        .patches = &binder->patches,
	        .job_value_bytes = &binder->value_bytes,
	        .err = binder->err,
	};
	if (!bind_arguments(&arguments, step) ||
	    !bind_dimensions(binder->job, step, signature, binder->device, &launch, binder->err))
		return false;
	launch.n_indices = count_patches(&binder->patches.of_loops) - launch.first_index;

	struct plan_command *command = end_command(binder, index);
	command->launch = launch;
	if (binder->job->api != API_CUDA || !command->n_bindings ||
	    check_surfaces(binder->job,
	                   (struct plan_binding *)binder->bindings.data + command->first_binding,
	                   command->n_bindings, binder->err))
		return true;
	job_locate_step(binder->job, step->number, ".args", binder->err);
	return false;
}

static bool bind_gemm(struct binder *binder, const struct step_spec *step)
{
	const struct gemm_spec *gemm = &step->gemm;
	size_t index = begin_command(binder, step,
	                             (struct plan_command){COMMAND_GEMM, .gemm = gemm->shape});

	for (size_t i = 0; i < ARRAY_LENGTH(gemm->buffers); i++) {
		struct plan_binding binding = {
		        .buffer = gemm->buffers[i],
		        .is_written = i == ARRAY_LENGTH(gemm->buffers) - 1,
		        .offset = gemm->offsets[i] * dtype_size(gemm->shape.dtype),
		};

		bytes_append(&binder->bindings, &binding, sizeof(binding));
	}
	return end_command(binder, index);
}

/* For a command whose only binding is a whole buffer. */
static bool add_command_on(struct binder *binder, const struct step_spec *step,
                           struct plan_command command, size_t buffer)
{
	size_t index = begin_command(binder, step, command);
	struct plan_binding binding = {.buffer = buffer, .is_written = command.kind == COMMAND_GET};

	bytes_append(&binder->bindings, &binding, sizeof(binding));
	return end_command(binder, index);
}

static bool bind_copies(struct binder *binder, const struct step_spec *step, int way)
{
	const struct launch_spec *launch = &step->launch;

	for (size_t i = 0; step->kind == STEP_LAUNCH && i < launch->n_copies[way]; i++) {
		const struct variable_copy *copy = &launch->copies[way][i];
		const struct buffer_spec *buffer = &binder->job->buffers[copy->buffer];
		struct plan_command command = {way == COPY_SET ? COMMAND_SET : COMMAND_GET,
		                               .variable.kernel = launch->kernel};

		if (!variable_fits(binder->kernels[launch->kernel].program, copy->variable, way,
		                   buffer, &command.variable.index, binder->err) ||
		    (way == COPY_GET && !buffer_is_writable(buffer, binder->err))) {
			job_locate_step(binder->job, step->number,
			                arena_format(&binder->arena, ".%s.%s",
			                             way == COPY_SET ? "set" : "get",
			                             copy->variable),
			                binder->err);
			return false;
		}
		add_command_on(binder, step, command, copy->buffer);
	}
	return true;
}

static bool bind_steps(struct binder *binder, const struct step_list *list);

static bool bind_loop(struct binder *binder, const struct step_spec *step)
{
	struct bytes *rounds = &binder->patches.last_rounds;
	struct plan_loop loop = {step->loop.repeat, rounds->size / sizeof(uint64_t)};
	size_t index =
	        begin_command(binder, step, (struct plan_command){COMMAND_LOOP, .loop = loop});

	binder->n_depths = MAX(binder->n_depths, loop.depth + 1);
	bytes_append(rounds, &(uint64_t){MAX(loop.repeat, 1) - 1}, sizeof(uint64_t));
	bool ok = bind_steps(binder, &step->loop.body);
	rounds->size -= sizeof(uint64_t);
	return ok && end_command(binder, index);
}

static bool bind_untimed(struct binder *binder, const struct step_spec *step)
{
	switch (step->kind) {
	case STEP_LAUNCH:
		return bind_launch(binder, step);
	case STEP_GEMM:
		return bind_gemm(binder, step);
	case STEP_CHECK:
		return add_command_on(binder, step, (struct plan_command){.kind = COMMAND_CHECK},
		                      step->verdict);
	case STEP_LOOP:
		return bind_loop(binder, step);
	default:
		return bind_steps(binder, &step->planned);
	}
}

static bool bind_timed(struct binder *binder, const struct step_spec *step)
{
	/* An op overwrites its result, and restoring that would only disturb the cache. */
	struct plan_command command = {COMMAND_TIME, .time = {step->timing, step->kind != STEP_OP}};
	size_t index = begin_command(binder, step, command);

	return bind_untimed(binder, step) && end_command(binder, index);
}

static bool bind_steps(struct binder *binder, const struct step_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct step_spec *step = &list->steps[i];

		if (!bind_copies(binder, step, COPY_SET) ||
		    !(step->timing.runs ? bind_timed : bind_untimed)(binder, step) ||
		    !bind_copies(binder, step, COPY_GET))
			return false;
	}
	return true;
}

static bool exposes(const struct binder *binder, const struct plan_command *command,
                    const struct plan_binding *binding)
{
	if (command->kind != COMMAND_LAUNCH ||
	    command->launch.kernel >= binder->job->n_user_kernels || binding_is_image(binding))
		return false;

	const struct compiled_kernel *kernel = &binder->kernels[command->launch.kernel];
	const struct signature *signature = &kernel->program->entries[kernel->reference.entry];
	return signature->parameters[binding->parameter].kind == PARAMETER_VALUE;
}

static void note_uses(const struct binder *binder, const struct plan *plan,
                      struct plan_buffer *buffers)
{
	for (size_t i = 0; i < plan->n_commands; i++) {
		const struct plan_command *command = &plan->commands[i];

		/* A body's bindings are met with its own commands. */
		for (size_t j = 0; !command->length && j < command->n_bindings; j++) {
			const struct plan_binding *binding =
			        &plan->bindings[command->first_binding + j];

			if (binding->buffer == NO_BUFFER)
				continue;
			buffers[binding->buffer].is_bound = true;
			buffers[binding->buffer].is_written |= binding->is_written;
			buffers[binding->buffer].is_exposed |= exposes(binder, command, binding);
		}
	}
}

static void merge_aliases(const struct job_spec *job, struct plan_buffer *buffers)
{
	for (size_t later = 0; later < job->n_buffers; later++) {
		size_t first = 0;

		if (buffers[later].source != SOURCE_KEPT)
			continue;
		while (buffers[first].source != SOURCE_KEPT ||
		       strcmp(job->buffers[first].from.name, job->buffers[later].from.name) != 0)
			first++;
		buffers[later].is_alias = first != later;
		buffers[first].is_written |= buffers[later].is_written;
		buffers[first].is_exposed |= buffers[later].is_exposed;
	}
}

/* A patch in a uniform block or table learns only now where that block is in the plan's data. */
static const struct plan_patch *place_patches(const struct bytes *list,
                                              const struct plan_buffer *buffers)
{
	struct plan_patch *patches = (struct plan_patch *)list->data;

	for (size_t i = 0; i < count_patches(list); i++)
		if (patches[i].buffer != NO_BUFFER)
			patches[i].offset += buffers[patches[i].buffer].from_offset;
	return patches;
}

/* The job's, and then its uniform blocks and tables. */
static struct plan_buffer *bind_buffers(struct binder *binder, size_t *count)
{
	const struct job_spec *job = binder->job;
	const struct span *blocks = (const struct span *)binder->blocks.data;
	size_t n_blocks = binder->blocks.size / sizeof(*blocks);
	struct plan_buffer *buffers =
	        ARENA_NEW(&binder->arena, struct plan_buffer, job->n_buffers + n_blocks);

	for (size_t i = 0; i < job->n_buffers; i++)
		if (!bind_buffer(binder, &job->buffers[i], &buffers[i]))
			return NULL;
	for (size_t i = 0; i < n_blocks; i++)
		buffers[job->n_buffers + i] = (struct plan_buffer){
		        blocks[i].size, .source = SOURCE_INLINE,
		        .from_offset = add_data(binder, blocks[i].data, blocks[i].size)};
	*count = job->n_buffers + n_blocks;
	return buffers;
}

static bool encode(struct binder *binder, struct bytes *out)
{
	const struct job_spec *job = binder->job;
	struct plan_kernel *kernels = ARENA_NEW(&binder->arena, struct plan_kernel, job->n_kernels);
	size_t n_buffers;
	struct plan_buffer *buffers = bind_buffers(binder, &n_buffers);

	if (!buffers)
		return false;
	for (size_t i = 0; i < job->n_kernels; i++)
		kernels[i] = binder->kernels[i].reference;

	struct plan plan = {
	        .buffers = buffers,
	        .n_buffers = n_buffers,
	        .n_job_buffers = job->n_buffers,
	        .kernels = kernels,
	        .n_kernels = job->n_kernels,
	        .n_user_kernels = job->n_user_kernels,
	        .commands = (struct plan_command *)binder->commands.data,
	        .n_commands = count_commands(binder),
	        .bindings = (struct plan_binding *)binder->bindings.data,
	        .n_bindings = count_bindings(binder),
	        .values = place_patches(&binder->patches.of_run, buffers),
	        .n_values = count_patches(&binder->patches.of_run),
	        .indices = place_patches(&binder->patches.of_loops, buffers),
	        .n_indices = count_patches(&binder->patches.of_loops),
	        .data = bytes_span(&binder->data),
	        .n_steps = job->n_steps,
	        .n_depths = binder->n_depths,
	        .differs_kernel = job->differs_kernel,
	        .link_kernel = job->link_kernel,
	        .mover_kernel = job->mover_kernel,
	        .guard = job->guard,
	        .thread_memory =
	                job->n_user_kernels ? job->thread_memory : (struct thread_memory){0},
	};
	views_merge(job, (struct plan_binding *)binder->bindings.data, plan.n_bindings);
	note_uses(binder, &plan, buffers);
	if (!views_bind(job, buffers, binder->err))
		return false;
	merge_aliases(job, buffers);
	plan_encode(out, &plan);
	return true;
}

bool bind_job(const struct job_spec *job, const struct value *values,
              const struct compiled_kernel *kernels, const struct device_info *device,
              struct bytes *out, struct error *err)
{
	struct binder binder = {.job = job,
	                        .kernels = kernels,
	                        .device = device,
	                        .patches.values = values,
	                        .err = err};
	bool ok = bind_steps(&binder, &job->setup) && bind_steps(&binder, &job->steps) &&
	          encode(&binder, out);

	bytes_free(&binder.patches.last_rounds);
	bytes_free(&binder.patches.of_run);
	bytes_free(&binder.patches.of_loops);
	bytes_free(&binder.commands);
	bytes_free(&binder.bindings);
	bytes_free(&binder.data);
	bytes_free(&binder.blocks);
	arena_free(&binder.arena);
	return ok;
}
