#include "daemon/runner/readonly.h"

#include "daemon/runner/differs.h"

static bool might_write(const struct job *job, const struct plan_command *launch,
                        const struct plan_binding *binding)
{
	size_t kernel = launch->launch.kernel;

	if (launch->kind != COMMAND_LAUNCH || kernel >= job->plan->n_user_kernels ||
	    binding->kind == BINDING_TEXTURE)
		return false;

	const struct signature *signature =
	        &job->kernels[kernel]->program.entries[job->plan->kernels[kernel].entry];
	return binding->is_written ||
	       signature->parameters[binding->parameter].kind == PARAMETER_VALUE;
}

static bool is_at_risk(const struct job *job, size_t index)
{
	const struct plan *plan = job->plan;

	for (const struct plan_command *command = plan->commands;
	     command < plan->commands + plan->n_commands; command++)
		for (size_t i = 0; command->kind == COMMAND_LAUNCH && i < command->n_bindings;
		     i++) {
			const struct plan_binding *binding =
			        &plan->bindings[command->first_binding + i];

			if (binding->buffer == index && might_write(job, command, binding))
				return true;
		}
	return false;
}

bool readonly_protect(struct job *job, size_t index, struct error *err)
{
	struct context *context = job->executor->context;
	struct placed_buffer *placed = &job->buffers[index];

	if (!is_at_risk(job, index))
		return true;
	placed->protected = placed->slice;
	placed->protected.memory =
	        context->backend->protect ? context->backend->protect(context, placed->slice.memory)
	                                  : NULL;
	if (placed->protected.memory)
		return true;
	placed->stand_in =
	        pool_take(&job->executor->pool, placed->slice.size, BLOCK_GUARDED, true, err);
	if (!placed->stand_in)
		return error_prefix(
		        err, "a kernel that might write to a read-only buffer gets a copy: ");
	placed->protected = placed->stand_in->slice;
	return guard_block(&job->guard, placed->stand_in, index, err);
}

struct slice readonly_choose(const struct job *job, const struct plan_command *launch,
                             const struct plan_binding *binding)
{
	const struct placed_buffer *placed = &job->buffers[binding->buffer];
	struct slice whole = placed->protected.memory && might_write(job, launch, binding)
	                             ? placed->protected
	                             : placed->slice;

	return slice_part(whole, binding->offset, whole.size - binding->offset);
}

/* The buffer behind one of the command's bindings, if that is to a stand-in. Else NULL. */
static struct placed_buffer *behind_stand_in(const struct job *job,
                                             const struct plan_command *command, size_t binding)
{
	size_t index = job->plan->bindings[command->first_binding + binding].buffer;
	struct placed_buffer *placed = index == NO_BUFFER ? NULL : &job->buffers[index];

	return placed && placed->stand_in && placed->slice.size &&
	                       job->bindings[command->first_binding + binding].memory ==
	                               placed->protected.memory
	               ? placed
	               : NULL;
}

/* The copy is made this late because a built-in kernel may first have to fill the buffer. */
bool readonly_before(struct job *job, const struct plan_command *command, struct error *err)
{
	struct context *context = job->executor->context;

	for (size_t i = 0; i < command->n_bindings; i++) {
		struct placed_buffer *placed = behind_stand_in(job, command, i);

		if (!placed || placed->is_copied)
			continue;
		placed->is_copied = true;
		if (!context->backend->copy(context, placed->protected, placed->slice, err))
			return false;
	}
	return true;
}

bool readonly_after(struct job *job, const struct plan_command *command, struct error *err)
{
	for (size_t i = 0; i < command->n_bindings; i++) {
		const struct placed_buffer *placed = behind_stand_in(job, command, i);
		bool has_changed = false;

		if (placed &&
		    !slices_differ(job, placed->protected, placed->slice, &has_changed, err))
			return false;
		if (has_changed) {
			job->outcome.buffer = placed - job->buffers;
			job->outcome.step = command->step;
			return error_set(err, ERR_FAULT,
			                 "a kernel wrote to this buffer, which is read-only");
		}
	}
	return true;
}
