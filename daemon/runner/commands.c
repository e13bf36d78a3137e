#include "daemon/runner/commands.h"

#include "daemon/runner/readonly.h"
#include "daemon/runner/textures.h"
#include "daemon/runner/timing.h"

/* A loop's rounds go as groups of about GROUP_LAUNCHES, if it has enough to pay for one. */
enum { MIN_GROUPED_ROUNDS = 4, MIN_GROUPED_LAUNCHES = 16, MAX_ROUND_LAUNCHES = 1024 };

/* How commands are being run. */
struct cursor {
	struct job *job;
	struct launch_group *group; /* that takes the launches, or NULL if they go one by one */
	bool notes_steps;
	uint32_t noted_step;
	struct error *err;
};

static bool run_commands(struct cursor *cursor, const struct plan_command *commands, size_t count);

static void resolve_bindings(struct job *job)
{
	const struct plan *plan = job->plan;

	job->bindings = ARENA_NEW(&job->arena, struct slice, plan->n_bindings);
	job->rounds = ARENA_NEW(&job->arena, uint64_t, plan->n_depths);
	for (const struct plan_command *command = plan->commands;
	     command < plan->commands + plan->n_commands; command++) {
		/* A body's bindings are met with its own commands. */
		for (size_t i = 0; !command->length && i < command->n_bindings; i++) {
			const struct plan_binding *binding =
			        &plan->bindings[command->first_binding + i];

			if (binding->buffer != NO_BUFFER)
				job->bindings[command->first_binding + i] =
				        readonly_choose(job, command, binding);
		}
	}
}

/* A uniform block or table is on the device by now, so the round has to follow it there. */
static bool write_index(const struct cursor *cursor, const struct plan_patch *patch)
{
	const struct job *job = cursor->job;
	struct number round = number_from_integer(false, job->rounds[patch->var]);
	char *element = job->data + patch->offset;
	size_t size = dtype_size(patch->dtype);

	number_store(&round, patch->dtype, element, cursor->err);
	if (patch->buffer == NO_BUFFER)
		return true;

	uint64_t offset = patch->offset - job->plan->buffers[patch->buffer].from_offset;
	return transfer_fill(&job->executor->transfer,
	                     slice_part(job->buffers[patch->buffer].slice, offset, size), element,
	                     size, cursor->err);
}

static bool run_launch(const struct cursor *cursor, const struct plan_command *command)
{
	struct job *job = cursor->job;
	struct context *context = job->executor->context;
	const struct plan *plan = job->plan;
	const struct plan_launch *shape = &command->launch;
	struct launch launch = {
	        .module = job->kernels[shape->kernel]->module,
	        .entry = plan->kernels[shape->kernel].entry,
	        .shape = shape,
	        .values = job->data + shape->values,
	        .bindings = plan->bindings + command->first_binding,
	        .n_bindings = command->n_bindings,
	        .guard_bytes = plan->guard == GUARD_ALL ? MARGIN_BYTES : 0,
	        .slices = job->bindings + command->first_binding,
	        .is_users = shape->kernel < plan->n_user_kernels,
	};

	if (!shape->grid[0] || !shape->grid[1] || !shape->grid[2])
		return true;
	for (size_t i = 0; i < shape->n_indices; i++)
		if (!write_index(cursor, &plan->indices[shape->first_index + i]))
			return false;
	if (cursor->group && shape->n_indices)
		launch.values =
		        arena_copy(&cursor->group->values, launch.values,
		                   launch.module->program->entries[launch.entry].value_bytes);
	if (cursor->group)
		bytes_append(&cursor->group->launches, &launch, sizeof(launch));
	else if (!context->backend->launch(context, &launch, cursor->err))
		return false;
	job->has_run_user_code |= launch.is_users;
	return true;
}

bool launch_group_run(struct launch_group *group, struct context *context, uint64_t times,
                      struct error *err)
{
	size_t count = launch_group_count(group);
	bool ok = !count || !times ||
	          context->backend->launch_group(
	                  context, (const struct launch *)group->launches.data, count, times, err);

	bytes_free(&group->launches);
	arena_free(&group->values);
	return ok;
}

static bool note_step(struct cursor *cursor, uint32_t step)
{
	const struct executor *executor = cursor->job->executor;

	if (!cursor->notes_steps || cursor->noted_step == step)
		return true;
	cursor->noted_step = step;
	return executor->context->backend->note(executor->context, executor->step, step,
	                                        cursor->err);
}

/* The launches in these commands, or more than MAX_ROUND_LAUNCHES if they cannot go as a group. */
static uint64_t count_launches(const struct plan *plan, const struct plan_command *commands,
                               size_t count)
{
	enum { TOO_MANY = MAX_ROUND_LAUNCHES + 1 };
	uint64_t total = 0;

	for (const struct plan_command *command = commands; command < commands + count;
	     command += 1 + command->length) {
		if (command->kind == COMMAND_LOOP) {
			total += MIN(command->loop.repeat, TOO_MANY) *
			         MAX(count_launches(plan, command + 1, command->length), 1);
			continue;
		}
		total += command->kind == COMMAND_LAUNCH ? 1 : TOO_MANY;
		for (size_t i = 0; command->kind == COMMAND_LAUNCH && i < command->launch.n_indices;
		     i++)
			if (plan->indices[command->launch.first_index + i].buffer != NO_BUFFER)
				total += TOO_MANY;
	}
	return MIN(total, TOO_MANY);
}

static bool uses_index(const struct plan *plan, const struct plan_command *loop)
{
	for (const struct plan_command *command = loop + 1; command <= loop + loop->length;
	     command++)
		for (size_t i = 0; command->kind == COMMAND_LAUNCH && i < command->launch.n_indices;
		     i++)
			if (plan->indices[command->launch.first_index + i].var == loop->loop.depth)
				return true;
	return false;
}

static bool run_rounds(struct cursor *cursor, const struct plan_command *loop, uint64_t first,
                       uint64_t end)
{
	for (uint64_t round = first; round < end; round++) {
		cursor->job->rounds[loop->loop.depth] = round;
		if (!run_commands(cursor, loop + 1, loop->length))
			return false;
	}
	return true;
}

/* Rounds that are all alike are collected once, and replayed. */
static bool run_grouped(const struct cursor *cursor, const struct plan_command *loop,
                        uint64_t n_launches)
{
	struct launch_group group = {0};
	struct cursor collector = {cursor->job, &group, .err = cursor->err};
	bool are_alike = !uses_index(cursor->job->plan, loop);
	bool ok = true;

	for (uint64_t round = 1; ok && round < loop->loop.repeat;) {
		uint64_t left = loop->loop.repeat - round;
		uint64_t n_rounds = MIN(MAX(GROUP_LAUNCHES / n_launches, 1), left);
		uint64_t times = are_alike ? left / n_rounds : 1;

		run_rounds(&collector, loop, round, round + n_rounds);
		ok = launch_group_run(&group, cursor->job->executor->context, times, cursor->err);
		round += times * n_rounds;
	}
	return ok;
}

/* Copies of images may have to go between the launches. */
static bool has_images(const struct job *job, const struct plan_command *loop)
{
	for (size_t i = 0; job->images && i < loop->n_bindings; i++)
		if (job->bound_images[loop->first_binding + i])
			return true;
	return false;
}

/* The first round goes launch by launch. Most mistakes show there, and so are blamed on their step.
 */
static bool run_loop(struct cursor *cursor, const struct plan_command *loop)
{
	uint64_t repeat = loop->length ? loop->loop.repeat : 0;
	uint64_t n_launches = cursor->group || has_images(cursor->job, loop)
	                              ? 0
	                              : count_launches(cursor->job->plan, loop + 1, loop->length);

	if (!n_launches || n_launches > MAX_ROUND_LAUNCHES || repeat < MIN_GROUPED_ROUNDS ||
	    repeat < howmany(MIN_GROUPED_LAUNCHES, n_launches))
		return run_rounds(cursor, loop, 0, repeat);
	return run_rounds(cursor, loop, 0, 1) && note_step(cursor, loop->step) &&
	       run_grouped(cursor, loop, n_launches);
}

static bool run_copy(const struct job *job, const struct plan_command *command, struct error *err)
{
	struct context *context = job->executor->context;
	struct loaded_program *program = job->kernels[command->variable.kernel];
	struct slice buffer = job->bindings[command->first_binding];
	struct slice variable = slice_part(
	        loaded_variable(context, program, command->variable.index), 0, buffer.size);
	bool sets = command->kind == COMMAND_SET;

	return !buffer.size ||
	       ((!sets || loaded_save_variable(context, program, command->variable.index, err)) &&
	        slice_copy(context, sets ? TO_DEVICE : FROM_DEVICE, variable, buffer, err));
}

static bool run_check(struct job *job, const struct plan_command *command, struct error *err)
{
	struct verdict *verdict = &job->outcome.verdict;
	struct slice slice = slice_part(job->bindings[command->first_binding], 0, sizeof(*verdict));

	if (!transfer_stream(&job->executor->transfer, FROM_DEVICE, slice,
	                     (struct host_place){(char *)verdict, -1, 0}, err))
		return false;
	if (verdict->count)
		return error_set(err, ERR_MISMATCH, "the arrays differ");
	outcome_add_pass(&job->passes, command->step, verdict);
	return true;
}

/* Noting the steps would be timed too. */
static bool run_timed_body(struct job *job, const struct plan_command *command, struct error *err)
{
	return run_commands(&(struct cursor){job, .err = err}, command + 1, command->length);
}

static bool run_command(struct cursor *cursor, const struct plan_command *command)
{
	struct job *job = cursor->job;
	struct context *context = job->executor->context;

	switch (command->kind) {
	case COMMAND_LAUNCH:
		return run_launch(cursor, command);
	case COMMAND_GEMM:
		return context->backend->gemm(context, &command->gemm,
		                              job->bindings + command->first_binding, cursor->err);
	case COMMAND_SET:
	case COMMAND_GET:
		return run_copy(job, command, cursor->err);
	case COMMAND_CHECK:
		return run_check(job, command, cursor->err);
	case COMMAND_LOOP:
		return run_loop(cursor, command);
	default:
		return timing_run(job, command, run_timed_body, cursor->err);
	}
}

/* A body's bindings are met with its own commands. */
static bool run_with_images(struct cursor *cursor, const struct plan_command *command)
{
	if (command->length)
		return run_command(cursor, command);
	if (!textures_before(cursor->job, command, cursor->err) || !run_command(cursor, command))
		return false;
	textures_after(cursor->job, command);
	return true;
}

static bool run_commands(struct cursor *cursor, const struct plan_command *commands, size_t count)
{
	struct outcome *outcome = &cursor->job->outcome;

	for (size_t i = 0; i < count; i += 1 + commands[i].length) {
		if ((commands[i].kind == COMMAND_LOOP || note_step(cursor, commands[i].step)) &&
		    run_with_images(cursor, &commands[i]))
			continue;
		if (!error_is_fatal(cursor->err) && outcome->step == NOWHERE)
			outcome->step = commands[i].step;
		return false;
	}
	return true;
}

/* The device notes each step before it begins it, so that a fault can be blamed on one. */
bool commands_run(struct job *job, struct error *err)
{
	const struct plan *plan = job->plan;
	struct cursor cursor = {job, NULL, plan->n_steps > 1 && plan->n_user_kernels, NO_STEP, err};

	resolve_bindings(job);
	job->outcome.has_launched = true;
	for (size_t i = 0; i < plan->n_commands; i += 1 + plan->commands[i].length) {
		const struct plan_command *command = &plan->commands[i];

		if (!readonly_before(job, command, err) || !run_commands(&cursor, command, 1) ||
		    !readonly_after(job, command, err))
			return false;
	}
	return textures_store(job, err);
}

void commands_collect(struct job *job, struct launch_group *group)
{
	size_t first = launch_group_count(group);

	resolve_bindings(job);
	job->outcome.has_launched = true;
	run_commands(&(struct cursor){job, group, .err = &job->outcome.error}, job->plan->commands,
	             job->plan->n_commands);
	if (first && first < launch_group_count(group))
		((struct launch *)group->launches.data)[first].is_independent = true;
}
