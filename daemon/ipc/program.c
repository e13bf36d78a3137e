#include "daemon/ipc/program.h"

#include <stdlib.h>

#include "daemon/ipc/wire.h"
#include "protocol/dtype.h"

/* The least that a signature takes on the wire, which bounds how many a message can claim. */
enum { MIN_SIGNATURE_BYTES = 64 };

static void signature_encode(struct bytes *out, const struct signature *signature)
{
	wire_put_string(out, signature->name);
	wire_put_string(out, signature->symbol);
	WIRE_PUT_ARRAY(out, &signature->used, 1);
	WIRE_PUT_ARRAY(out, signature->parameters, signature->n_parameters);
	WIRE_PUT_ARRAY(out, signature->types, signature->n_types);
	wire_put_number(out, signature->value_bytes);
	for (size_t axis = 0; axis < 3; axis++)
		wire_put_number(out, signature->block[axis]);
	wire_put_number(out, signature->shared_bytes);
}

void program_encode(struct bytes *out, const struct program *program)
{
	wire_put_span(out, program->binary);
	wire_put_string(out, program->ptx ? program->ptx : "");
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
	}
}

static bool type_is_valid(const struct signature *signature, size_t index)
{
	const struct type *type = &signature->types[index];
	uint64_t n_inner = type->kind == TYPE_STRUCT ? type->count : 1;

	if (type->kind >= TYPE_N_KINDS || !type->align)
		return false;
	if (type->kind == TYPE_SCALAR)
		return type->dtype < DTYPE_COUNT;
	if (type->kind == TYPE_OPAQUE || !n_inner)
		return true;
	return type->inner > index && type->inner + n_inner <= signature->n_types;
}

/* The binder follows arrays of arrays further than an argument nests, and partly by recursion.
 * They may be 255 deep, which is as far as SPIR-V can index. */
static bool arrays_are_shallow(const struct signature *signature)
{
	uint8_t *depths = allocate(signature->n_types);
	bool ok = true;

	for (size_t i = signature->n_types; ok && i-- > 0;)
		if (signature->types[i].kind == TYPE_ARRAY)
			ok = !__builtin_add_overflow(depths[signature->types[i].inner], 1,
			                             &depths[i]);
	free(depths);
	return ok;
}

static bool parameter_is_valid(const struct signature *signature, size_t index)
{
	const struct parameter *parameter = &signature->parameters[index];

	return parameter->kind < PARAMETER_N_KINDS && parameter->type < signature->n_types &&
	       parameter->image.dtype < DTYPE_COUNT && parameter->image.rank <= 3 &&
	       memchr(parameter->name, '\0', sizeof(parameter->name)) &&
	       memchr(parameter->type_name, '\0', sizeof(parameter->type_name));
}

static void signature_decode(struct wire_reader *in, struct signature *signature)
{
	signature->name = wire_get_string(in);
	signature->symbol = wire_get_string(in);
	struct span used = wire_get_span(in);
	memcpy(&signature->used, used.data, MIN(used.size, sizeof(signature->used)));
	signature->parameters =
	        wire_get_array(in, sizeof(struct parameter), &signature->n_parameters);
	signature->types = wire_get_array(in, sizeof(struct type), &signature->n_types);
	signature->value_bytes = wire_get_number(in);
	for (size_t axis = 0; axis < 3; axis++)
		signature->block[axis] = wire_get_number(in);
	signature->shared_bytes = wire_get_number(in);

	for (size_t i = 0; i < signature->n_types; i++)
		in->failed |= !type_is_valid(signature, i);
	for (size_t i = 0; i < signature->n_parameters; i++)
		in->failed |= !parameter_is_valid(signature, i);
	in->failed = in->failed || !arrays_are_shallow(signature);
}

bool program_decode(struct span encoded, struct arena *arena, struct program *program)
{
	struct wire_reader in = {.rest = encoded};

	program->binary = wire_get_span(&in);
	program->ptx = wire_get_string(&in);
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
	}
	program->variables = variables;
	return wire_finished(&in);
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
