#define SPV_ENABLE_UTILITY_CODE
#include <stdbool.h>

#include "daemon/compiler/vulkan/module.h"

/* The header's definition is only inline; this makes it a function of ours. */
extern inline void SpvHasResultAndType(SpvOp opcode, bool *hasResult, bool *hasResultType);

void module_index(struct spirv_module *module, struct span binary, struct arena *arena)
{
	*module = (struct spirv_module){
	        binary, binary, arena,
	        .definitions = ARENA_NEW(arena, const uint32_t *, spirv_bound(binary))};
	SPIRV_FOREACH (binary, instruction) {
		bool has_result;
		bool has_type;

		if (spirv_op(instruction) == SpvOpFunction) {
			module->preamble.size =
			        (size_t)((const char *)instruction - (const char *)binary.data);
			break;
		}
		if (spirv_op(instruction) == SpvOpSource)
			module->is_hlsl = instruction[1] == SpvSourceLanguageHLSL;
		SpvHasResultAndType(spirv_op(instruction), &has_result, &has_type);
		if (has_result)
			module->definitions[instruction[1 + has_type]] = instruction;
	}
}

bool has_typed_result(const uint32_t *instruction)
{
	bool has_result;
	bool has_type;

	SpvHasResultAndType(spirv_op(instruction), &has_result, &has_type);
	return has_result && has_type;
}

const uint32_t **module_find_results(const struct spirv_module *module)
{
	const uint32_t **results = allocate(spirv_bound(module->binary) * sizeof(*results));

	SPIRV_FOREACH (module->binary, instruction)
		if (has_typed_result(instruction))
			results[instruction[2]] = instruction;
	return results;
}

/* What follows the target in an instruction about `id` or its member, or NULL. */
static const uint32_t *about(const uint32_t *instruction, SpvOp whole_op, SpvOp member_op,
                             uint32_t id, uint32_t member)
{
	if (spirv_op(instruction) != (member == WHOLE ? whole_op : member_op) ||
	    instruction[1] != id)
		return NULL;
	if (member == WHOLE)
		return instruction + 2;
	return instruction[2] == member ? instruction + 3 : NULL;
}

const uint32_t *module_decoration(const struct spirv_module *module, uint32_t id, uint32_t member,
                                  SpvDecoration decoration)
{
	SPIRV_FOREACH (module->preamble, instruction) {
		const uint32_t *rest =
		        about(instruction, SpvOpDecorate, SpvOpMemberDecorate, id, member);

		if (rest && *rest == decoration)
			return rest + 1;
	}
	return NULL;
}

uint32_t module_decoration_value(const struct spirv_module *module, uint32_t id, uint32_t member,
                                 SpvDecoration decoration)
{
	const uint32_t *operands = module_decoration(module, id, member, decoration);

	return operands ? *operands : 0;
}

const char *module_name(const struct spirv_module *module, uint32_t id, uint32_t member)
{
	SPIRV_FOREACH (module->preamble, instruction) {
		const uint32_t *rest = about(instruction, SpvOpName, SpvOpMemberName, id, member);

		if (rest)
			return (const char *)rest;
	}
	return "";
}

const char *module_variable_name(const struct spirv_module *module, uint32_t variable)
{
	const char *name = module_name(module, variable, WHOLE);
	const uint32_t *pointer = module->definitions[module->definitions[variable][1]];

	return *name ? name : module_name(module, pointer[3], WHOLE);
}

static bool apply(SpvOp op, const uint32_t x[3], uint32_t *value)
{
	int64_t a = (int32_t)x[0];
	int64_t b = (int32_t)x[1];
	const struct {
		SpvOp op;
		int64_t result;
	} results[] = {
	        {SpvOpIAdd, a + b},
	        {SpvOpISub, a - b},
	        {SpvOpIMul, a * b},
	        {SpvOpSNegate, -a},
	        {SpvOpUDiv, b ? x[0] / x[1] : 0},
	        {SpvOpSDiv, b ? a / b : 0},
	        {SpvOpUMod, b ? x[0] % x[1] : 0},
	        {SpvOpSMod, b ? (a % b + b) % b : 0},
	        {SpvOpShiftLeftLogical, x[0] << (x[1] & 31)},
	        {SpvOpShiftRightLogical, x[0] >> (x[1] & 31)},
	        {SpvOpShiftRightArithmetic, a >> (x[1] & 31)},
	        {SpvOpBitwiseAnd, a & b},
	        {SpvOpBitwiseOr, a | b},
	        {SpvOpLogicalAnd, a && b},
	        {SpvOpLogicalOr, a || b},
	        {SpvOpLogicalNot, !a},
	        {SpvOpIEqual, a == b},
	        {SpvOpINotEqual, a != b},
	        {SpvOpULessThan, x[0] < x[1]},
	        {SpvOpUGreaterThan, x[0] > x[1]},
	        {SpvOpULessThanEqual, x[0] <= x[1]},
	        {SpvOpUGreaterThanEqual, x[0] >= x[1]},
	        {SpvOpSLessThan, a < b},
	        {SpvOpSGreaterThan, a > b},
	        {SpvOpSLessThanEqual, a <= b},
	        {SpvOpSGreaterThanEqual, a >= b},
	        {SpvOpSelect, a ? x[1] : x[2]},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(results); i++) {
		if (results[i].op == op) {
			*value = (uint32_t)results[i].result;
			return true;
		}
	}
	return false;
}

static bool evaluate_operation(const struct spirv_module *module, const uint32_t *instruction,
                               uint32_t *value)
{
	enum { OPERATION = 3, FIRST_OPERAND = 4 };
	size_t count = spirv_length(instruction) - FIRST_OPERAND;
	const uint32_t *operands = instruction + FIRST_OPERAND;
	uint32_t values[3] = {0};

	/* Such as gl_WorkGroupSize.x. */
	if (instruction[OPERATION] == SpvOpCompositeExtract && count == 2) {
		const uint32_t *composite = module->definitions[operands[0]];

		return composite && spirv_op(composite) != SpvOpSpecConstantOp &&
		       3 + (uint64_t)operands[1] < spirv_length(composite) &&
		       module_evaluate(module, composite[3 + operands[1]], value);
	}
	if (count > ARRAY_LENGTH(values) || instruction[OPERATION] == SpvOpCompositeExtract)
		return false;
	for (size_t i = 0; i < count; i++)
		if (!module_evaluate(module, operands[i], &values[i]))
			return false;
	return apply(instruction[OPERATION], values, value);
}

bool module_evaluate(const struct spirv_module *module, uint32_t id, uint32_t *value)
{
	const uint32_t *instruction = module->definitions[id];

	switch (instruction ? spirv_op(instruction) : SpvOpNop) {
	case SpvOpConstant:
	case SpvOpSpecConstant:
		*value = instruction[3];
		return true;
	case SpvOpConstantTrue:
	case SpvOpSpecConstantTrue:
		*value = 1;
		return true;
	case SpvOpConstantFalse:
	case SpvOpSpecConstantFalse:
		*value = 0;
		return true;
	case SpvOpSpecConstantOp:
		return evaluate_operation(module, instruction, value);
	default:
		return false;
	}
}

uint64_t module_packed_size(const struct spirv_module *module, uint32_t id)
{
	const uint32_t *type = module->definitions[id];
	uint64_t size = 0;
	uint32_t count = 1;

	switch (type ? spirv_op(type) : SpvOpNop) { /* a recent kind of type is not indexed */
	case SpvOpTypeInt:
	case SpvOpTypeFloat:
		return type[2] / 8;
	case SpvOpTypeVector:
	case SpvOpTypeMatrix:
		return type[3] * module_packed_size(module, type[2]);
	case SpvOpTypeArray:
		module_evaluate(module, type[3], &count);
		size = count * module_packed_size(module, type[2]);
		break;
	case SpvOpTypeStruct:
		for (uint32_t i = 2; i < spirv_length(type); i++)
			size += module_packed_size(module, type[i]);
		break;
	default:
		return sizeof(uint32_t);
	}
	return MIN(size, UINT32_MAX);
}
