#include "daemon/ipc/plan.h"

#include "daemon/ipc/wire.h"

uint64_t plan_buffer_bytes(const struct plan *plan)
{
	uint64_t total = 0;

	for (size_t i = 0; i < plan->n_buffers; i++)
		total += plan->buffers[i].is_alias ? 0 : plan->buffers[i].size;
	return total;
}

void plan_encode(struct bytes *out, const struct plan *plan)
{
	WIRE_PUT_ARRAY(out, plan->buffers, plan->n_buffers);
	WIRE_PUT_ARRAY(out, plan->kernels, plan->n_kernels);
	WIRE_PUT_ARRAY(out, plan->commands, plan->n_commands);
	WIRE_PUT_ARRAY(out, plan->bindings, plan->n_bindings);
	wire_put_span(out, plan->data);
	wire_put_number(out, plan->n_user_kernels);
	wire_put_number(out, plan->guard);
}

bool plan_decode(struct span encoded, struct plan *plan)
{
	struct wire_reader in = {.rest = encoded};

	plan->buffers = wire_get_array(&in, sizeof(*plan->buffers), &plan->n_buffers);
	plan->kernels = wire_get_array(&in, sizeof(*plan->kernels), &plan->n_kernels);
	plan->commands = wire_get_array(&in, sizeof(*plan->commands), &plan->n_commands);
	plan->bindings = wire_get_array(&in, sizeof(*plan->bindings), &plan->n_bindings);
	plan->data = wire_get_span(&in);
	plan->n_user_kernels = wire_get_number(&in);
	plan->guard = wire_get_number(&in);
	return wire_finished(&in);
}

bool plan_writes(struct span encoded, size_t buffer, bool doubts_const)
{
	struct plan plan;

	plan_decode(encoded, &plan);
	return plan.buffers[buffer].is_written || (doubts_const && plan.buffers[buffer].is_exposed);
}
