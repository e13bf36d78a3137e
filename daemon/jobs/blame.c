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

const struct step_spec *blame(const struct run *run, struct error *err)
{
	const struct job_spec *spec = run->spec;
	uint64_t buffer = run->outcome ? run->outcome->buffer : NOWHERE;
	bool is_fault = err->kind == ERR_FAULT && run->has_launched;
	const struct step_spec *step = is_fault ? find_culprit(run, buffer) : NULL;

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
