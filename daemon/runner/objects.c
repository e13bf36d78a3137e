#include "daemon/runner/objects.h"

#include "daemon/runner/readonly.h"
#include "daemon/runner/textures.h"

static bool encode(struct job *job, const struct plan_command *command, size_t index,
                   struct error *err)
{
	struct context *context = job->executor->context;
	const struct object_backend *backend = context->backend->objects;
	const struct plan *plan = job->plan;
	const struct plan_binding *binding = &plan->bindings[index];
	uint64_t at = binding->address + (binding->table ? plan->buffers[binding->table].from_offset
	                                                 : command->launch.values);

	if (binding_is_image(binding)) {
		struct image *image = textures_take(job, index, err);

		return image && backend->encode_image(image, binding, job->data + at, err);
	}

	struct slice slice = readonly_choose(job, command, binding);
	struct tensor_map map;
	if (binding->kind == BINDING_MEMORY) {
		backend->encode_address(slice, job->data + at);
		return true;
	}
	memcpy(&map, (const char *)plan->data.data + at, sizeof(map));
	return backend->encode_map(context, &map, slice, job->data + at, err);
}

bool objects_encode(struct job *job, struct error *err)
{
	const struct plan *plan = job->plan;

	if (!plan->has_objects || !job->executor->context->backend->objects)
		return true;
	for (const struct plan_command *command = plan->commands;
	     command < plan->commands + plan->n_commands; command++) {
		size_t end = command->first_binding + command->n_bindings;

		for (size_t i = command->first_binding; command->kind == COMMAND_LAUNCH && i < end;
		     i++) {
			if (binding_is_direct(&plan->bindings[i]) || encode(job, command, i, err))
				continue;
			job->outcome.buffer = plan->bindings[i].buffer;
			return false;
		}
	}
	return true;
}
