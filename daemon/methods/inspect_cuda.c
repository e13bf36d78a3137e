#include "daemon/methods/inspect_cuda.h"

#include "protocol/dtype.h"

static const struct type *element_of(const struct type *types, const struct type *type)
{
	while (type->kind == TYPE_ARRAY)
		type = &types[type->inner];
	return type;
}

/* In a job's terms: "float32[4][4]", "int32 *" or "struct". */
static void print_type(struct bytes *out, const struct type *types, const struct type *type)
{
	const struct type *element = element_of(types, type);

	if (element->kind == TYPE_POINTER) {
		print_type(out, types, &types[element->inner]);
		bytes_append_string(out, " *");
	} else if (element->kind == TYPE_SCALAR) {
		bytes_append_string(out, dtype_names[element->dtype]);
	} else if (element->kind == TYPE_STRUCT) {
		bytes_append_string(out, "struct");
	} else {
		bytes_printf(out, element->size ? "%u bytes" : "void", element->size);
	}
	for (; type != element; type = &types[type->inner])
		if (type->count)
			bytes_printf(out, "[%u]", type->count);
}

static void add_type(cJSON *item, const struct type *types, const struct type *type);

/* Those of the struct that the type is, holds an array of, or points to. */
static void add_members(cJSON *item, const struct type *types, const struct type *type)
{
	while (type->kind == TYPE_ARRAY || type->kind == TYPE_POINTER)
		type = &types[type->inner];
	if (type->kind != TYPE_STRUCT)
		return;

	cJSON_AddNumberToObject(item, "struct_size", type->size);
	cJSON *members = cJSON_AddArrayToObject(item, "members");
	for (uint32_t i = 0; i < type->count; i++) {
		const struct type *inner = &types[type->inner + i];
		cJSON *member = cJSON_CreateObject();

		cJSON_AddItemToArray(members, member);
		cJSON_AddNumberToObject(member, "offset", inner->offset);
		cJSON_AddNumberToObject(member, "size", inner->size);
		add_type(member, types, inner);
	}
}

static void add_type(cJSON *item, const struct type *types, const struct type *type)
{
	struct bytes text = {0};

	print_type(&text, types, type);
	cJSON_AddStringToObject(item, "type", text.data);
	bytes_free(&text);
	add_members(item, types, type);
}

static void add_if_required(cJSON *kernel, const char *key, const uint32_t *sizes)
{
	if (sizes[0])
		cJSON_AddItemToObject(
		        kernel, key,
		        cJSON_CreateDoubleArray((double[]){sizes[0], sizes[1], sizes[2]}, 3));
}

static void add_occupancy(cJSON *kernel, const struct resources_used *used)
{
	static const char *const limits[N_OCCUPANCY_LIMITS] = {"threads", "registers",
	                                                       "shared memory", "blocks"};
	cJSON *list = cJSON_AddArrayToObject(kernel, "occupancy");

	for (size_t i = 0; i < ARRAY_LENGTH(used->occupancy); i++) {
		const struct occupancy *occupancy = &used->occupancy[i];

		if (!occupancy->threads || occupancy->limit >= N_OCCUPANCY_LIMITS)
			break;
		cJSON *item = cJSON_CreateObject();
		cJSON_AddItemToArray(list, item);
		cJSON_AddNumberToObject(item, "threads", occupancy->threads);
		cJSON_AddNumberToObject(item, "blocks", occupancy->blocks);
		cJSON_AddNumberToObject(item, "percent", occupancy->percent);
		cJSON_AddStringToObject(item, "limit", limits[occupancy->limit]);
	}
}

void inspect_cuda_kernel(cJSON *kernel, const struct signature *signature, bool has_ptx)
{
	const struct resources_used *used = &signature->used;
	const struct parameter *parameter = signature->parameters;
	cJSON *item;

	cJSON_ArrayForEach (item, json_get(kernel, "parameters"))
		add_members(item, signature->types, &signature->types[parameter++->type]);
	cJSON_AddNumberToObject(kernel, "registers", used->registers);
	if (has_ptx) {
		cJSON_AddNumberToObject(kernel, "stack_bytes", used->stack_bytes);
		cJSON_AddNumberToObject(kernel, "spill_store_bytes", used->spill_store_bytes);
		cJSON_AddNumberToObject(kernel, "spill_load_bytes", used->spill_load_bytes);
	}
	if (used->max_threads)
		cJSON_AddNumberToObject(kernel, "max_threads", used->max_threads);
	add_if_required(kernel, "block", used->block);
	add_if_required(kernel, "cluster", used->cluster);
	add_occupancy(kernel, used);
}

void inspect_cuda_variables(cJSON *result, const struct program *program)
{
	cJSON *list = cJSON_AddArrayToObject(result, "variables");

	for (size_t i = 0; i < program->n_variables; i++) {
		const struct variable *variable = &program->variables[i];
		cJSON *item = cJSON_CreateObject();

		cJSON_AddItemToArray(list, item);
		cJSON_AddStringToObject(item, "name", variable->name);
		cJSON_AddNumberToObject(item, "size", (double)variable->size);
		if (variable->n_types)
			add_type(item, variable->types, variable->types);
	}
}
