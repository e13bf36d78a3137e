#include "daemon/jobs/blame.h"

/* The step that a list of one comes down to, or else `outer`. */
static const struct step_spec *narrow(const struct step_spec *outer, const struct step_list *list)
{
	if (list->count != 1)
		return outer;
	return list->steps->kind == STEP_LOOP ? narrow(list->steps, &list->steps->loop.body)
	                                      : list->steps;
}

/* Zones are checked when the job ends, so an overrun is a step's only if no other could be. */
static uint64_t find_only_user(const struct plan *plan, uint64_t buffer, bool writers_only)
{
	uint64_t step = NOWHERE;

	for (size_t i = 0; i < plan->n_commands; i++) {
		const struct plan_command *command = &plan->commands[i];
		const struct plan_binding *bindings = plan->bindings + command->first_binding;

		if (command->kind != COMMAND_LAUNCH ||
		    command->launch.kernel >= plan->n_user_kernels)
			continue;
		for (size_t j = 0; j < command->n_bindings; j++) {
			if (bindings[j].buffer != buffer ||
			    (writers_only && !bindings[j].is_written))
				continue;
			if (step != NOWHERE && step != command->step)
				return NOWHERE;
			step = command->step;
		}
	}
	return step;
}

static const struct step_spec *find_culprit(const struct run *run, uint64_t buffer)
{
	const struct plan *plan = &run->prepared->plan;
	uint64_t number = run->step;

	if (plan->n_steps == 1 || (number == NOWHERE && buffer == NOWHERE))
		return narrow(NULL, &run->spec->steps);
	if (number == NOWHERE && buffer < plan->n_buffers)
		number = find_only_user(plan, buffer, plan->buffers[buffer].is_written);

	const struct step_spec *step = job_find_step(run->spec, number);
	return step && step->kind == STEP_LOOP ? narrow(step, &step->loop.body) : step;
}

static uint32_t flags_of(const struct run *run)
{
	uint32_t flags = 0;

	for (size_t i = 0; i < run->prepared->n_programs; i++)
		flags |= run->prepared->programs[i].hold.program->program.flags;
	return flags;
}

const char *warn_of_heap(const struct run *run)
{
	return flags_of(run) & PROGRAM_USES_HEAP && !run->spec->thread_memory.heap_bytes
	               ? "warning: malloc and new give null once the heap's 8 MiB are used up; "
	                 "state the job's `heap_bytes` to choose its size\n"
	               : "";
}

/* The device reports a null pointer and a full stack like any other bad address. */
static void suggest_limits(const struct run *run, struct error *err)
{
	struct error plain = *err;

	if (strstr(plain.message, "ILLEGAL_ADDRESS") || strstr(plain.message, "STACK_ERROR"))
		error_format(&plain, ERR_FAULT, "%s%s%s", err->message,
		             flags_of(run) & PROGRAM_USES_HEAP
		                     ? "; if malloc or new gave null, raise `heap_bytes`"
		                     : "",
		             flags_of(run) & PROGRAM_CALLS
		                     ? "; if a function recursed deeply, raise `stack_bytes`"
		                     : "");
	memcpy(err->message, plain.message, sizeof(err->message));
}

const struct step_spec *blame(const struct run *run, struct error *err)
{
	const struct job_spec *spec = run->spec;
	uint64_t buffer = run->outcome ? run->outcome->buffer : NOWHERE;
	bool is_fault = err->kind == ERR_FAULT && run->has_launched;
	const struct step_spec *step = is_fault ? find_culprit(run, buffer) : NULL;

	if (is_fault && buffer == NOWHERE)
		suggest_limits(run, err);
	if (run_exported(run))
		error_format_path(err, "name");
	else if (buffer < spec->n_buffers)
		error_format_path(err, "buffers.%s", spec->buffers[buffer].name);
	if (!is_fault)
		job_locate_step(spec, run->step, "", err);
	else if (step && buffer >= spec->n_buffers)
		job_locate_step(spec, step->number, "", err);
	return step;
}
