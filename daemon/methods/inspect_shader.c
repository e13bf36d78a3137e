#include "daemon/methods/inspect_shader.h"

#include "daemon/prepare/images.h"

static cJSON *add_item(cJSON *list, const char *name, const char *type)
{
	cJSON *item = cJSON_CreateObject();

	cJSON_AddItemToArray(list, item);
	cJSON_AddStringToObject(item, "name", name);
	cJSON_AddStringToObject(item, "type", type);
	return item;
}

/* Takes the members of this depth, each with its own, and returns the first that is left. */
static const struct member *add_members(cJSON *owner, const struct member *member,
                                        const struct member *end, uint32_t depth)
{
	cJSON *list = NULL;

	while (member < end && member->depth == depth) {
		list = list ?: cJSON_AddArrayToObject(owner, "members");

		cJSON *item = add_item(list, member->name, member->type_name);
		cJSON_AddNumberToObject(item, "offset", member->offset);
		if (member->stride)
			cJSON_AddNumberToObject(item, "stride", member->stride);
		member = add_members(item, member + 1, end, depth + 1);
	}
	return member;
}

static void describe_parameter(cJSON *item, const struct signature *signature,
                               const struct parameter *parameter)
{
	const struct type *type = &signature->types[parameter->type];
	const struct member *members = signature->members + parameter->first_member;
	struct bytes layout = {0};

	if (parameter->kind != PARAMETER_VALUE) {
		cJSON_AddBoolToObject(item, "used", parameter->is_used);
		cJSON_AddBoolToObject(item, "readonly", parameter->read_only);
	}
	if (parameter_is_block(parameter) && type->size)
		cJSON_AddNumberToObject(item, "size", type->size);
	if (parameter_is_block(parameter) && type->kind == TYPE_ARRAY)
		cJSON_AddNumberToObject(item, "stride", type->stride);
	if (parameter->image.rank) {
		image_print_layout(&layout, &parameter->image);
		cJSON_AddStringToObject(item, "takes", layout.data);
		bytes_free(&layout);
	}
	if (parameter->sampling)
		cJSON_AddTrueToObject(item, "sampled");
	add_members(item, members, members + parameter->n_members, 0);
}

static void add_constant(cJSON *list, const struct shader_constant *constant)
{
	cJSON *item = add_item(list, constant->name, dtype_names[constant->dtype]);
	uint64_t element[2] = {constant->bits}; /* room for any dtype that a child may claim */
	struct bytes text = {0};

	number_print(&text, constant->dtype, element);
	cJSON_AddNumberToObject(item, "id", constant->id);
	cJSON_AddRawToObject(item, "default", text.data);
	bytes_free(&text);
}

void inspect_shader(cJSON *kernel, const struct signature *signature)
{
	const struct parameter *parameter = signature->parameters;
	cJSON *constants = cJSON_AddArrayToObject(kernel, "constants");
	cJSON *item;

	cJSON_ArrayForEach (item, json_get(kernel, "parameters"))
		describe_parameter(item, signature, parameter++);
	for (size_t i = 0; i < signature->n_constants; i++)
		add_constant(constants, &signature->constants[i]);
}
