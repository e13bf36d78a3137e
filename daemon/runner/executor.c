#include "daemon/runner/executor.h"

#include "daemon/runner/timing.h"

bool executor_init(struct executor *executor, struct context *context, struct window *window,
                   struct error *err)
{
	struct outcome outcome;

	*executor =
	        (struct executor){.context = context, .window = window, .modules.context = context};
	if (!buffers_init(&executor->buffers, context, window, err))
		return false;

	/* Drivers set much up on first use, which should not be in the first job. */
	struct plan_buffer buffer = {.size = 1, .dtype = DTYPE_UINT8, .output = OUTPUT_DATA};
	executor_run(executor, 0, &(struct plan){.buffers = &buffer, .n_buffers = 1}, &outcome);
	if (!outcome.succeeded)
		*err = outcome.error;
	return outcome.succeeded;
}

static bool prepare_kernels(struct executor *executor, uint32_t *flags, struct error *err)
{
	const struct plan *plan = executor->plan;

	executor->kernels = ARENA_NEW(&executor->arena, struct resident *, plan->n_kernels);
	if (!modules_clear_heap(&executor->modules, plan, err))
		return false;
	for (size_t i = 0; i < plan->n_kernels; i++) {
		executor->kernels[i] = modules_prepare(&executor->modules, plan->kernels[i].program,
		                                       executor->outcome->ticket, err);
		if (!executor->kernels[i])
			return false;
		*flags |= executor->kernels[i]->program.flags;
	}
	return true;
}

static void resolve_bindings(struct executor *executor)
{
	const struct plan *plan = executor->plan;

	executor->bindings = ARENA_NEW(&executor->arena, struct slice, plan->n_bindings);
	for (size_t i = 0; i < plan->n_bindings; i++) {
		const struct plan_binding *binding = &plan->bindings[i];

		if (binding->buffer == NO_BUFFER)
			continue;
		struct slice whole = executor->buffers.slices[binding->buffer];
		executor->bindings[i] =
		        slice_part(whole, binding->offset, whole.size - binding->offset);
	}
}

static bool run_launch(struct executor *executor, const struct plan_command *command,
                       struct error *err)
{
	const struct plan *plan = executor->plan;
	const struct plan_launch *shape = &command->launch;
	struct launch launch = {
	        .module = executor->kernels[shape->kernel]->module,
	        .entry = plan->kernels[shape->kernel].entry,
	        .shape = shape,
	        .values = (const char *)plan->data.data + shape->values,
	        .bindings = plan->bindings + command->first_binding,
	        .n_bindings = command->n_bindings,
	        .guard_bytes = plan->guard == GUARD_ALL ? MARGIN_BYTES : 0,
	        .slices = executor->bindings + command->first_binding,
	};

	if (!shape->grid[0] || !shape->grid[1] || !shape->grid[2])
		return true;
	if (!executor->context->backend->launch(executor->context, &launch, err))
		return false;
	executor->has_run_user_code |= shape->kernel < plan->n_user_kernels;
	return true;
}

static bool run_loop(struct executor *executor, const struct plan_command *command,
                     struct error *err)
{
	for (uint64_t round = 0; command->length && round < command->repeat; round++)
		if (!executor_run_commands(executor, command + 1, command->length, err))
			return false;
	return true;
}

static bool run_copy(const struct executor *executor, const struct plan_command *command,
                     struct error *err)
{
	struct context *context = executor->context;
	struct resident *resident = executor->kernels[command->variable.kernel];
	struct slice buffer = executor->bindings[command->first_binding];
	struct slice variable = slice_part(
	        resident_variable(context, resident, command->variable.index), 0, buffer.size);
	bool sets = command->kind == COMMAND_SET;

	return !buffer.size ||
	       ((!sets ||
	         resident_save_variable(context, resident, command->variable.index, err)) &&
	        slice_copy(context, sets ? TO_DEVICE : FROM_DEVICE, variable, buffer, err));
}

static bool run_check(struct executor *executor, const struct plan_command *command,
                      struct error *err)
{
	struct verdict *verdict = &executor->outcome->verdict;
	struct slice slice =
	        slice_part(executor->bindings[command->first_binding], 0, sizeof(*verdict));

	if (!transfer_stream(&executor->buffers.transfer, FROM_DEVICE, slice,
	                     (struct host_place){(char *)verdict, -1, 0}, err))
		return false;
	if (verdict->count)
		return error_set(err, ERR_MISMATCH, "the arrays differ");
	outcome_add_pass(&executor->passes, command->step, verdict);
	return true;
}

static bool run_command(struct executor *executor, const struct plan_command *command,
                        struct error *err)
{
	struct context *context = executor->context;

	switch (command->kind) {
	case COMMAND_LAUNCH:
		return run_launch(executor, command, err);
	case COMMAND_GEMM:
		return context->backend->gemm(context, &command->gemm,
		                              executor->bindings + command->first_binding, err);
	case COMMAND_SET:
	case COMMAND_GET:
		return run_copy(executor, command, err);
	case COMMAND_CHECK:
		return run_check(executor, command, err);
	case COMMAND_LOOP:
		return run_loop(executor, command, err);
	default:
		return timing_run(executor, command, err);
	}
}

/* A fault surfaces at some later call, so it is not that call's step that is to blame. */
static bool is_about_the_call(enum error_kind kind)
{
	return kind != ERR_FAULT && kind != ERR_INTERNAL;
}

bool executor_run_commands(struct executor *executor, const struct plan_command *commands,
                           size_t count, struct error *err)
{
	for (size_t i = 0; i < count; i += 1 + commands[i].length) {
		if (run_command(executor, &commands[i], err))
			continue;
		if (is_about_the_call(err->kind) && executor->outcome->step == NOWHERE)
			executor->outcome->step = commands[i].step;
		return false;
	}
	return true;
}

/* Lets what was enqueued run out, since its memory is about to be reused. */
static bool wind_down(struct executor *executor, struct error *err)
{
	struct buffers *buffers = &executor->buffers;
	struct context *context = executor->context;

	/* What else this reports was the job's first error too, or follows from it. */
	if (!context->backend->finish(context, err) && !is_about_the_call(err->kind))
		return false;
	return !executor->outcome->has_launched ||
	       (buffers_check(buffers, err) && keep_restore(&buffers->keep, err));
}

/* A crash or a write outside a buffer explains whatever else went wrong, so that is reported. */
static void recover(struct executor *executor)
{
	struct outcome *outcome = executor->outcome;
	struct buffers *buffers = &executor->buffers;
	struct error later;

	outcome->buffer = outcome->error.kind == ERR_INTERNAL ? NOWHERE : buffers->culprit;
	outcome->fatal = !is_about_the_call(outcome->error.kind);
	if (!outcome->fatal && !wind_down(executor, &later)) {
		outcome->error = later;
		outcome->step = NOWHERE;
		outcome->buffer = buffers->culprit;
		outcome->fatal = true;
	}
	outcome->doubts_const = executor->has_run_user_code && !buffers->keep.is_backed_up;
	bytes_clear(&executor->outputs);
}

static bool run_plan(struct executor *executor, uint32_t *flags, struct error *err)
{
	const struct plan *plan = executor->plan;

	executor->window->timed_from = UINT64_MAX;
	bool is_prepared = prepare_kernels(executor, flags, err);
	executor->window->timed_from = monotonic_ns();
	if (!is_prepared || !buffers_load(&executor->buffers, plan, &executor->arena, err))
		return false;
	resolve_bindings(executor);
	executor->outcome->has_launched = true;
	return executor_run_commands(executor, plan->commands, plan->n_commands, err) &&
	       buffers_check(&executor->buffers, err) &&
	       buffers_store(&executor->buffers, &executor->outputs, err);
}

void executor_run(struct executor *executor, uint64_t ticket, const struct plan *plan,
                  struct outcome *outcome)
{
	uint64_t started_at = monotonic_ns();
	uint32_t flags = 0;

	*outcome = (struct outcome){.ticket = ticket, .step = NOWHERE, .buffer = NOWHERE};
	executor->plan = plan;
	executor->outcome = outcome;
	executor->has_run_user_code = false;
	bytes_clear(&executor->outputs);
	bytes_clear(&executor->times);
	bytes_clear(&executor->passes);
	bytes_clear(&executor->printed);

	outcome->succeeded = run_plan(executor, &flags, &outcome->error);
	if (!outcome->succeeded)
		recover(executor);
	if (flags & PROGRAM_PRINTS)
		executor->context->backend->take_printed(executor->context, &executor->printed);
	outcome->outputs = bytes_span(&executor->outputs);
	outcome->times = bytes_span(&executor->times);
	outcome->passes = bytes_span(&executor->passes);
	outcome->printed = bytes_span(&executor->printed);

	buffers_release(&executor->buffers, outcome->succeeded);
	arena_free(&executor->arena);
	outcome->run_ns = monotonic_ns() - started_at;
}
