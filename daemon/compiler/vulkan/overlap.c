/* A block's offsets and strides are fixed when the shader is compiled. So an array whose length is
 * a specialization constant has room for the default length only, unless nothing follows it. */
#include "daemon/compiler/vulkan/shader.h"
#include "daemon/compiler/vulkan/types.h"

#define ADVICE "; the layout is fixed for the constants' defaults, so raise those, or use `defines`"

static const char *member_name(const struct spirv_module *module, uint32_t id, uint32_t member)
{
	const char *name = module_name(module, id, member);

	return *name ? arena_format(module->arena, "\"%.64s\"", name)
	             : arena_format(module->arena, "member %u", member + 1);
}

static bool check_members(const struct type_reader *reader, uint32_t id, const struct type *type,
                          struct error *err)
{
	const struct type *members = type_table_at(&reader->table, type->inner);

	/* SPIR-V does not ask for the offsets to be in order. */
	for (uint32_t i = 0; i < type->count; i++)
		for (uint32_t j = 0; j < type->count; j++)
			if (members[j].offset > members[i].offset &&
			    members[j].offset - members[i].offset < members[i].size)
				return error_set(
				        err, ERR_INVALID,
				        "with these constants the members overlap: %s has %u "
				        "bytes, but %s starts %u bytes after it" ADVICE,
				        member_name(reader->module, id, i), members[i].size,
				        member_name(reader->module, id, j),
				        members[j].offset - members[i].offset);
	return true;
}

static bool check_elements(const struct type_reader *reader, uint32_t id, const struct type *type,
                           struct error *err)
{
	uint32_t size = type_table_at(&reader->table, type->inner)->size;
	struct bytes name = {0};

	if (size <= type->stride || type->count == 1)
		return true;
	type_print(reader->module, id, &name);
	error_format(err, ERR_INVALID,
	             "with these constants the elements of %.64s overlap: each has %u bytes, but "
	             "their stride is %u" ADVICE,
	             name.data, size, type->stride);
	bytes_free(&name);
	return false;
}

static bool check_type(const struct spirv_module *module, uint32_t id, struct error *err)
{
	struct type_reader reader = {.module = module};
	uint32_t index = types_add(&reader, id, WHOLE);
	const struct type *type = type_table_at(&reader.table, index);
	bool ok = reader.failed || (type->kind == TYPE_STRUCT ? check_members : check_elements)(
	                                   &reader, id, type, err);

	bytes_free(&reader.table.types);
	return ok;
}

static bool has_layout(const struct spirv_module *module, const uint32_t *instruction)
{
	SpvOp op = spirv_op(instruction);

	if (op == SpvOpTypeArray || op == SpvOpTypeRuntimeArray)
		return module_decoration(module, instruction[1], WHOLE, SpvDecorationArrayStride);
	return op == SpvOpTypeStruct &&
	       module_decoration(module, instruction[1], 0, SpvDecorationOffset);
}

bool check_overlap(const struct spirv_module *module, struct error *err)
{
	SPIRV_FOREACH (module->preamble, instruction)
		if (has_layout(module, instruction) && !check_type(module, instruction[1], err))
			return false;
	return true;
}
