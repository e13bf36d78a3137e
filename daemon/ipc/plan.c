#include "daemon/ipc/plan.h"

#include "protocol/wire.h"

uint64_t plan_buffer_bytes(const struct plan *plan)
{
	uint64_t total = 0;

	for (size_t i = 0; i < plan->n_buffers; i++)
		if (!plan->buffers[i].is_alias && !plan->buffers[i].is_in_place)
			total += plan->buffers[i].size;
	return total;
}

bool bindings_share_image(const struct plan_binding *one, const struct plan_binding *other)
{
	return one->dtype == other->dtype && one->channels == other->channels &&
	       !memcmp(one->extent, other->extent, sizeof(one->extent)) &&
	       !memcmp(&one->form, &other->form, sizeof(one->form));
}

void plan_encode(struct bytes *out, const struct plan *plan)
{
	WIRE_PUT_ARRAY(out, plan->buffers, plan->n_buffers);
	WIRE_PUT_ARRAY(out, plan->kernels, plan->n_kernels);
	WIRE_PUT_ARRAY(out, plan->commands, plan->n_commands);
	WIRE_PUT_ARRAY(out, plan->bindings, plan->n_bindings);
	WIRE_PUT_ARRAY(out, plan->values, plan->n_values);
	WIRE_PUT_ARRAY(out, plan->indices, plan->n_indices);
	wire_put_span(out, plan->data);
	wire_put_number(out, plan->n_steps);
	wire_put_number(out, plan->n_depths);
	wire_put_number(out, plan->differs_kernel);
	wire_put_number(out, plan->link_kernel);
	wire_put_number(out, plan->mover_kernel);
	wire_put_number(out, plan->n_user_kernels);
	wire_put_number(out, plan->n_job_buffers);
	wire_put_number(out, plan->guard);
	wire_put_number(out, plan->thread_memory.heap_bytes);
	wire_put_number(out, plan->thread_memory.stack_bytes);
}

bool plan_decode(struct span encoded, struct plan *plan)
{
	struct wire_reader in = {.rest = encoded};

	plan->buffers = wire_get_array(&in, sizeof(*plan->buffers), &plan->n_buffers);
	plan->kernels = wire_get_array(&in, sizeof(*plan->kernels), &plan->n_kernels);
	plan->commands = wire_get_array(&in, sizeof(*plan->commands), &plan->n_commands);
	plan->bindings = wire_get_array(&in, sizeof(*plan->bindings), &plan->n_bindings);
	plan->values = wire_get_array(&in, sizeof(*plan->values), &plan->n_values);
	plan->indices = wire_get_array(&in, sizeof(*plan->indices), &plan->n_indices);
	plan->data = wire_get_span(&in);
	plan->n_steps = wire_get_number(&in);
	plan->n_depths = wire_get_number(&in);
	plan->differs_kernel = wire_get_number(&in);
	plan->link_kernel = wire_get_number(&in);
	plan->mover_kernel = wire_get_number(&in);
	plan->n_user_kernels = wire_get_number(&in);
	plan->n_job_buffers = wire_get_number(&in);
	plan->guard = wire_get_number(&in);
	plan->thread_memory.heap_bytes = wire_get_number(&in);
	plan->thread_memory.stack_bytes = wire_get_number(&in);
	plan->has_eager_outputs = plan->has_objects = false;
	for (size_t i = 0; i < plan->n_bindings; i++)
		plan->has_objects |= !binding_is_direct(&plan->bindings[i]);
	for (size_t i = 0; i < plan->n_buffers; i++)
		plan->has_eager_outputs |= plan->buffers[i].is_eager;
	return wire_finished(&in);
}

void plan_run_encode(struct bytes *out, const struct plan_run *run)
{
	wire_put_number(out, run->ticket);
	wire_put_number(out, run->n_failures);
	wire_put_number(out, run->is_alone);
	WIRE_PUT_ARRAY(out, run->buffers, run->n_buffers);
	WIRE_PUT_ARRAY(out, run->values, run->n_values);
}

bool plan_run_decode(struct span encoded, struct plan_run *run)
{
	struct wire_reader in = {.rest = encoded};

	run->ticket = wire_get_number(&in);
	run->n_failures = wire_get_number(&in);
	run->is_alone = wire_get_number(&in);
	run->buffers = wire_get_array(&in, sizeof(*run->buffers), &run->n_buffers);
	run->values = wire_get_array(&in, sizeof(*run->values), &run->n_values);
	run->data = in.rest;
	return !in.failed;
}
