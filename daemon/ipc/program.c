#include "daemon/ipc/program.h"

#include <stdlib.h>

#include "protocol/dtype.h"
#include "protocol/wire.h"

/* The least that a signature takes on the wire, which bounds how many a message can claim. */
enum { MIN_SIGNATURE_BYTES = 64 };

const char *const parameter_kind_names[PARAMETER_N_KINDS] = {
        [PARAMETER_VALUE] = "value",
        [PARAMETER_STORAGE_BUFFER] = "storage_buffer",
        [PARAMETER_UNIFORM_BUFFER] = "uniform_block",
        [PARAMETER_STORAGE_IMAGE] = "storage_image",
        [PARAMETER_STORAGE_TEXELS] = "storage_texel_buffer",
        [PARAMETER_UNIFORM_TEXELS] = "uniform_texel_buffer",
        [PARAMETER_COMBINED_IMAGE] = "combined_image_sampler",
        [PARAMETER_SAMPLED_IMAGE] = "sampled_image",
        [PARAMETER_SAMPLER] = "sampler",
};

static void signature_encode(struct bytes *out, const struct signature *signature)
{
	wire_put_string(out, signature->name);
	wire_put_string(out, signature->symbol);
	WIRE_PUT_ARRAY(out, &signature->used, 1);
	WIRE_PUT_ARRAY(out, signature->parameters, signature->n_parameters);
	WIRE_PUT_ARRAY(out, signature->types, signature->n_types);
	WIRE_PUT_ARRAY(out, signature->uses, signature->n_uses);
	wire_put_number(out, signature->value_bytes);
	for (size_t axis = 0; axis < 3; axis++)
		wire_put_number(out, signature->block[axis]);
	wire_put_number(out, signature->shared_bytes);
	WIRE_PUT_ARRAY(out, signature->members, signature->n_members);
	WIRE_PUT_ARRAY(out, signature->constants, signature->n_constants);
}

void program_encode(struct bytes *out, const struct program *program)
{
	wire_put_span(out, program->binary);
	wire_put_string(out, program->ptx ? program->ptx : "");
	wire_put_string(out, program->sass ? program->sass : "");
	wire_put_string(out, program->log);
	wire_put_number(out, program->flags);
	wire_put_number(out, program->n_entries);
	for (size_t i = 0; i < program->n_entries; i++)
		signature_encode(out, &program->entries[i]);
	wire_put_number(out, program->n_variables);
	for (size_t i = 0; i < program->n_variables; i++) {
		wire_put_string(out, program->variables[i].name);
		wire_put_string(out, program->variables[i].symbol);
		wire_put_number(out, program->variables[i].size);
		wire_put_number(out, program->variables[i].is_writable);
		WIRE_PUT_ARRAY(out, program->variables[i].types, program->variables[i].n_types);
	}
}

static bool type_is_valid(const struct type *type, size_t index, size_t n_types)
{
	if (type->kind >= TYPE_N_KINDS || !type->align)
		return false;
	if (type->kind == TYPE_SCALAR)
		return type->dtype < DTYPE_COUNT;
	if (type->kind == TYPE_OPAQUE || (type->kind == TYPE_STRUCT && !type->count))
		return true;
	return type->inner > index &&
	       type->inner + (uint64_t)(type->kind == TYPE_STRUCT ? type->count : 1) <= n_types;
}

/* The binder follows types further than an argument nests, and partly by recursion. So each is part
 * of one other at most, and they nest 255 deep at most, which is as far as SPIR-V can index. */
static bool types_are_valid(const struct type *types, size_t n_types)
{
	uint8_t *depths = allocate(n_types);
	bool ok = true;

	for (size_t i = 0; ok && i < n_types; i++) {
		const struct type *type = &types[i];
		size_t n_inner = type->kind == TYPE_STRUCT
		                         ? type->count
		                         : type->kind == TYPE_ARRAY || type->kind == TYPE_POINTER;

		ok = type_is_valid(type, i, n_types);
		for (size_t j = 0; ok && j < n_inner; j++)
			ok = !depths[type->inner + j] &&
			     !__builtin_add_overflow(depths[i], 1, &depths[type->inner + j]);
	}
	free(depths);
	return ok;
}

static const struct type *types_decode(struct wire_reader *in, size_t *count)
{
	const struct type *types = wire_get_array(in, sizeof(*types), count);

	in->failed |= !types_are_valid(types, *count);
	return types;
}

#define IS_TERMINATED(array) (memchr(array, '\0', sizeof(array)) != NULL)

static bool parameter_is_valid(const struct signature *signature, size_t index)
{
	const struct parameter *parameter = &signature->parameters[index];

	return parameter->kind < PARAMETER_N_KINDS && parameter->type < signature->n_types &&
	       parameter->image.dtype < DTYPE_COUNT && parameter->image.rank <= 3 &&
	       (uint64_t)parameter->first_member + parameter->n_members <= signature->n_members &&
	       IS_TERMINATED(parameter->name) && IS_TERMINATED(parameter->type_name);
}

static void shader_parts_decode(struct wire_reader *in, struct signature *signature)
{
	const struct member *members = wire_get_array(in, sizeof(*members), &signature->n_members);
	const struct shader_constant *constants =
	        wire_get_array(in, sizeof(*constants), &signature->n_constants);

	for (size_t i = 0; i < signature->n_members; i++)
		in->failed |= members[i].depth >= MAX_MEMBER_DEPTH ||
		              !IS_TERMINATED(members[i].name) ||
		              !IS_TERMINATED(members[i].type_name);
	for (size_t i = 0; i < signature->n_constants; i++)
		in->failed |=
		        constants[i].dtype >= DTYPE_COUNT || !IS_TERMINATED(constants[i].name);
	signature->members = members;
	signature->constants = constants;
}

static void signature_decode(struct wire_reader *in, struct signature *signature)
{
	signature->name = wire_get_string(in);
	signature->symbol = wire_get_string(in);
	struct span used = wire_get_span(in);
	memcpy(&signature->used, used.data, MIN(used.size, sizeof(signature->used)));
	signature->parameters =
	        wire_get_array(in, sizeof(struct parameter), &signature->n_parameters);
	signature->types = types_decode(in, &signature->n_types);
	signature->uses = wire_get_array(in, sizeof(struct object_use), &signature->n_uses);
	signature->value_bytes = wire_get_number(in);
	for (size_t axis = 0; axis < 3; axis++)
		signature->block[axis] = wire_get_number(in);
	signature->shared_bytes = wire_get_number(in);
	shader_parts_decode(in, signature);

	for (size_t i = 0; i < signature->n_parameters; i++)
		in->failed |= !parameter_is_valid(signature, i);
	for (size_t i = 0; i < signature->n_uses; i++)
		in->failed |= signature->uses[i].rank > MAX_MAP_RANK ||
		              signature->uses[i].layers >= N_LAYERS;
}

bool program_decode(struct span encoded, struct arena *arena, struct program *program)
{
	struct wire_reader in = {.rest = encoded};

	program->binary = wire_get_span(&in);
	program->ptx = wire_get_string(&in);
	program->sass = wire_get_string(&in);
	program->log = wire_get_string(&in);
	program->flags = wire_get_number(&in);
	program->n_entries = wire_get_below(&in, in.rest.size / MIN_SIGNATURE_BYTES + 1);

	struct signature *entries = ARENA_NEW(arena, struct signature, program->n_entries);
	for (size_t i = 0; i < program->n_entries; i++)
		signature_decode(&in, &entries[i]);
	program->entries = entries;

	program->n_variables = wire_get_below(&in, in.rest.size / sizeof(struct variable) + 1);
	struct variable *variables = ARENA_NEW(arena, struct variable, program->n_variables);
	for (size_t i = 0; i < program->n_variables; i++) {
		variables[i].name = wire_get_string(&in);
		variables[i].symbol = wire_get_string(&in);
		variables[i].size = wire_get_number(&in);
		variables[i].is_writable = wire_get_below(&in, 2);
		variables[i].types = types_decode(&in, &variables[i].n_types);
	}
	program->variables = variables;
	return wire_finished(&in);
}

static bool is_called(const struct variable *variable, const char *name, bool exactly)
{
	size_t length = strlen(variable->name);
	const char *tail = variable->name + length - MIN(strlen(name), length);

	return !strcmp(tail, name) && (tail == variable->name || (!exactly && tail[-1] == ':'));
}

size_t program_find_variable(const struct program *program, const char *name, uint32_t *index)
{
	size_t matches = 0;

	for (int exactly = 1; exactly >= 0 && !matches; exactly--)
		for (uint32_t i = 0; i < program->n_variables; i++)
			if (is_called(&program->variables[i], name, exactly) && !matches++)
				*index = i;
	return matches;
}

void parameter_print(struct bytes *out, const struct parameter *parameter)
{
	const char *type = parameter->type_name;
	size_t length = strlen(type);
	bool needs_space = *parameter->name && length && type[length - 1] != '*';

	bytes_printf(out, "%s%s%s", type, needs_space ? " " : "", parameter->name);
}

void signature_print(struct bytes *out, const char *entry, const struct signature *signature)
{
	bytes_printf(out, "%s(", entry);
	for (size_t i = 0; i < signature->n_parameters; i++) {
		bytes_append_string(out, i ? ", " : "");
		parameter_print(out, &signature->parameters[i]);
	}
	bytes_append_string(out, ")");
}
