#include "base/base64.h"
#include "daemon/methods/handlers.h"
#include "daemon/methods/inspect_cuda.h"
#include "daemon/methods/inspect_shader.h"

/* What shaders are compiled for when no device has a say. */
enum { VULKAN_1_3 = 13 };

struct inspect_call {
	struct call *call;
	struct inspection inspection;
	const char *device; /* the name of the one that gave the target, if any */
	struct program_order order;
	struct program_hold hold;
};

void *inspect_parse(struct call *call, const struct reader *in)
{
	struct inspect_call *inspect = ARENA_NEW(in->arena, struct inspect_call, 1);

	inspect->call = call;
	return inspection_parse(in->root, in->arena, &inspect->inspection, in->err) ? inspect
	                                                                            : NULL;
}

static void add_parameters(cJSON *kernel, const struct signature *signature)
{
	cJSON *list = cJSON_AddArrayToObject(kernel, "parameters");

	for (size_t i = 0; i < signature->n_parameters; i++) {
		const struct parameter *parameter = &signature->parameters[i];
		const struct type *type = &signature->types[parameter->type];
		cJSON *item = cJSON_CreateObject();

		cJSON_AddItemToArray(list, item);
		cJSON_AddStringToObject(item, "name", parameter->name);
		cJSON_AddStringToObject(item, "type", parameter->type_name);
		cJSON_AddStringToObject(item, "kind",
		                        type->kind == TYPE_POINTER
		                                ? "pointer"
		                                : parameter_kind_names[parameter->kind]);
		if (parameter->kind == PARAMETER_VALUE) {
			cJSON_AddNumberToObject(item, "offset", parameter->offset);
			cJSON_AddNumberToObject(item, "size", type->size);
		} else {
			cJSON_AddNumberToObject(item, "set", parameter->set);
			cJSON_AddNumberToObject(item, "binding", parameter->binding);
		}
		if (parameter->count)
			cJSON_AddNumberToObject(item, "count", parameter->count);
	}
}

static cJSON *describe_kernel(const struct program *program, const struct signature *signature,
                              enum language language)
{
	const uint32_t *block = signature->block;
	cJSON *kernel = cJSON_CreateObject();
	struct bytes text = {0};

	signature_print(&text, signature->name, signature);
	cJSON_AddStringToObject(kernel, "name", signature->name);
	cJSON_AddStringToObject(kernel, "symbol", signature->symbol);
	cJSON_AddStringToObject(kernel, "signature", text.data);
	bytes_free(&text);
	add_parameters(kernel, signature);
	if (language_api(language) == API_VULKAN)
		inspect_shader(kernel, signature);
	cJSON_AddNumberToObject(kernel, "shared_bytes", signature->shared_bytes);
	if (language_api(language) == API_VULKAN)
		cJSON_AddItemToObject(
		        kernel, "block",
		        cJSON_CreateDoubleArray((double[]){block[0], block[1], block[2]}, 3));
	else
		inspect_cuda_kernel(kernel, signature, *program->ptx);
	return kernel;
}

static void add_cubin(cJSON *result, struct span cubin)
{
	struct bytes text = {0};

	base64_encode(&text, cubin);
	cJSON_AddStringToObject(result, "cubin", bytes_string(&text));
	bytes_free(&text);
}

static void print_program(struct call *call)
{
	const struct inspect_call *inspect = call->params;
	const struct program *program = &inspect->hold.program->program;
	enum language language = inspect->inspection.kernel.language;
	cJSON *result = cJSON_CreateObject();

	cJSON_AddStringToObject(result, "language", language_names[language]);
	if (*program->ptx)
		cJSON_AddStringToObject(
		        result, "arch",
		        arena_format(&call->arena, "sm_%u", inspect->inspection.target));
	cJSON *kernels = cJSON_AddArrayToObject(result, "kernels");
	for (size_t i = 0; i < program->n_entries; i++)
		cJSON_AddItemToArray(kernels,
		                     describe_kernel(program, &program->entries[i], language));
	if (language_api(language) == API_CUDA)
		inspect_cuda_variables(result, program);
	cJSON_AddStringToObject(result, "log", program->log);
	if (*program->ptx)
		cJSON_AddStringToObject(result, "ptx", program->ptx);
	if (inspect->inspection.wants_sass)
		cJSON_AddStringToObject(result, "sass", program->sass);
	if (inspect->inspection.wants_cubin)
		add_cubin(result, program->binary);
	call_begin_result(call);
	json_print(&call->reply, result);
	cJSON_Delete(result);
}

static void send_program(struct call *call)
{
	program_release(&((struct inspect_call *)call->params)->hold);
	call_end_result(call);
}

static void on_settled(struct program_hold *hold, const struct error *err, const char *log)
{
	struct call *call = CONTAINER_OF(hold, struct inspect_call, hold)->call;

	call->abandon = NULL;
	if (!err) {
		call_work(call, true, print_program, send_program);
		return;
	}
	call_begin_error(call, err);
	bytes_append_string(&call->reply, ",\"log\":");
	json_print_string(&call->reply, log);
	program_release(hold);
	call_end_error(call);
}

static void abandon(struct call *call)
{
	struct error err;

	error_format(&err, ERR_CANCELLED, "its client has gone");
	on_settled(&((struct inspect_call *)call->params)->hold, &err, "");
}

static bool choose_target(const struct core *core, struct inspect_call *inspect, struct error *err)
{
	struct inspection *inspection = &inspect->inspection;
	enum api api = language_api(inspection->kernel.language);
	const struct device *device =
	        devices_place(&core->discovery.devices, inspection->device, &api, err);

	inspect->device = device ? device->views[api].name : NULL;
	inspection->target = device ? device->views[api].target : VULKAN_1_3;
	return device || (api == API_VULKAN && !inspection->device) ||
	       error_prefix(err,
	                    "give an architecture to compile for, such as --arch sm_90, since ");
}

static void write_order(struct call *call)
{
	struct inspect_call *inspect = call->params;
	struct inspection *inspection = &inspect->inspection;
	struct compile_request request = {inspection->target,
	                                  inspection->kernel,
	                                  &inspection->kernel.entry,
	                                  *inspection->kernel.entry != '\0',
	                                  .inspects = true,
	                                  inspection->wants_sass,
	                                  inspect->device};

	program_order_begin(&inspect->order, call->connection->user->uid, &request);
	program_order_write(&inspect->order, &request);
}

static void acquire_program(struct call *call)
{
	struct inspect_call *inspect = call->params;

	inspect->hold.settled = on_settled;
	call->abandon = abandon;
	if (programs_acquire(&core_of(call)->programs, &inspect->order, &inspect->hold))
		on_settled(&inspect->hold, NULL, "");
	else if (call->connection->fd < 0)
		abandon(call);
}

void inspect_run(struct call *call)
{
	struct inspect_call *inspect = call->params;
	struct inspection *inspection = &inspect->inspection;
	struct error err;

	if (!inspection->target && waits_for_devices(call))
		return;
	if (!inspection->target && !choose_target(core_of(call), inspect, &err)) {
		call_fail(call, &err);
		return;
	}
	call_work(call, call_is_heavy(call), write_order, acquire_program);
}
