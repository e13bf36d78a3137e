#include <stdio.h>

#include "daemon/compiler/vulkan/shader.h"
#include "daemon/compiler/vulkan/types.h"

/* The constant's id, or NULL if the instruction is no specialization constant. */
static const uint32_t *id_of(const struct spirv_module *module, const uint32_t *instruction)
{
	SpvOp op = spirv_op(instruction);

	if (op != SpvOpSpecConstant && op != SpvOpSpecConstantTrue && op != SpvOpSpecConstantFalse)
		return NULL;
	return module_decoration(module, instruction[2], WHOLE, SpvDecorationSpecId);
}

static enum dtype dtype_of(const struct spirv_module *module, const uint32_t *instruction)
{
	const uint32_t *type = module->definitions[instruction[1]];

	return spirv_op(type) == SpvOpTypeBool ? DTYPE_BOOL : scalar_dtype(type);
}

static bool store(const struct spirv_module *module, uint32_t *instruction,
                  const struct number *value, struct error *err)
{
	enum dtype dtype = dtype_of(module, instruction);
	uint64_t bits = 0;

	if (!number_store(value, dtype, &bits, err))
		return false;
	if (dtype_class(dtype) == DTYPE_CLASS_SIGNED && value->negative)
		bits = -value->magnitude; /* a narrow one fills its word with the sign */
	if (dtype == DTYPE_BOOL)
		*instruction = (*instruction & ~SpvOpCodeMask) |
		               (bits ? SpvOpSpecConstantTrue : SpvOpSpecConstantFalse);
	else
		memcpy(instruction + 3, &bits, (spirv_length(instruction) - 3) * sizeof(uint32_t));
	return true;
}

/* One id may stand on several constants, and a name means all of those. */
static bool find_id(const struct spirv_module *module, const char *name, uint32_t *found,
                    struct error *err)
{
	struct bytes known = {0};

	SPIRV_FOREACH (module->preamble, instruction) {
		const uint32_t *id = id_of(module, instruction);
		char digits[16];

		if (!id)
			continue;
		const char *own_name = module_name(module, instruction[2], WHOLE);
		snprintf(digits, sizeof(digits), "%u", *id);
		if (!strcmp(name, digits) || (*name && !strcmp(name, own_name))) {
			*found = *id;
			bytes_free(&known);
			return true;
		}
		bytes_printf(&known, "%s%s%s%s", known.size ? ", " : "", digits,
		             *own_name ? " or " : "", own_name);
	}
	error_format(err, ERR_INVALID, "the shader has no constant \"%.64s\"; it has %s", name,
	             known.size ? known.data : "none");
	bytes_free(&known);
	return false;
}

static bool store_all(const struct spirv_module *module, uint32_t id,
                      const struct constant *constant, struct error *err)
{
	SPIRV_FOREACH (module->preamble, instruction) {
		const uint32_t *own_id = id_of(module, instruction);

		if (own_id && *own_id == id &&
		    !store(module, (uint32_t *)instruction, &constant->value, err))
			return error_prefix(err, "the constant %.64s: ", constant->name);
	}
	return true;
}

static void list_constants(const struct spirv_module *module, struct signature *signature)
{
	struct bytes list = {0};

	SPIRV_FOREACH (module->preamble, instruction) {
		const uint32_t *id = id_of(module, instruction);

		if (!id)
			continue;

		struct shader_constant constant = {*id, dtype_of(module, instruction),
		                                   .bits = spirv_op(instruction) ==
		                                           SpvOpSpecConstantTrue};
		if (spirv_op(instruction) == SpvOpSpecConstant)
			memcpy(&constant.bits, instruction + 3, dtype_size(constant.dtype));
		snprintf(constant.name, sizeof(constant.name), "%s",
		         module_name(module, instruction[2], WHOLE));
		bytes_append(&list, &constant, sizeof(constant));
	}
	signature->constants = arena_copy(module->arena, list.data, list.size);
	signature->n_constants = list.size / sizeof(struct shader_constant);
	bytes_free(&list);
}

bool specialize(const struct shader *shader, const struct kernel_spec *kernel,
                struct signature *signature, struct error *err)
{
	const struct spirv_module *module = &shader->module;
	const struct spirv_module *declarations = shader->declarations ?: module;
	uint32_t *ids = ARENA_NEW(module->arena, uint32_t, kernel->n_constants);

	list_constants(declarations, signature);
	for (size_t i = 0; i < kernel->n_constants; i++) {
		const struct constant *constant = &kernel->constants[i];

		if (!find_id(declarations, constant->name, &ids[i], err))
			return false;
		for (size_t j = 0; j < i; j++)
			if (ids[j] == ids[i])
				return error_set(err, ERR_INVALID, "the constant %u is given twice",
				                 ids[i]);
		if (!store_all(module, ids[i], constant, err))
			return false;
	}
	return !kernel->n_constants || check_overlap(module, err);
}
