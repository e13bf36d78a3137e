#include "daemon/compiler/vulkan/access.h"

#include <stdlib.h>

struct spirv_value {
	uint32_t type;
	uint32_t origin; /* the type of the pointer that its access chain began with */
	uint32_t base;   /* of an address as an integer: the type of the pointer that it was */
	uint32_t step;   /* divides an integer, or what was added to an address; 1 if not known */
	bool is_scaled;
};

struct tracer {
	const struct spirv_module *module;
	struct access *accesses;
	struct spirv_value *values; /* by id */
};

static void note_use(const struct tracer *tracer, uint32_t pointer)
{
	tracer->accesses[pointer].is_used = true;
	tracer->accesses[tracer->values[pointer].type].is_used = true;
}

/* `operands` is where the instruction's optional memory operands start. */
static void note_transfer(const struct tracer *tracer, const uint32_t *instruction,
                          uint32_t pointer, uint32_t value, uint32_t operands)
{
	note_use(tracer, pointer);
	if (spirv_length(instruction) <= operands ||
	    !(instruction[operands] & SpvMemoryAccessAlignedMask))
		return;

	/* GLSL claims 16 bytes by default, but no device needs more than the value's own size. */
	uint64_t size = module_packed_size(tracer->module, tracer->values[value].type);
	struct access *access = &tracer->accesses[tracer->values[pointer].origin];
	access->align = MAX(access->align, MIN(instruction[operands + 1], size & -size));
	access->claimed_align = MAX(access->claimed_align, instruction[operands + 1]);
}

static uint32_t common_divisor(uint32_t a, uint32_t b)
{
	return b ? common_divisor(b, a % b) : a;
}

/* `p[i]` and `p + i` become `P(uint64_t(p) + i * stride)`, where a constant product is folded. */
static void trace_indexing(const struct tracer *tracer, const uint32_t *instruction)
{
	struct spirv_value *values = tracer->values;
	struct spirv_value *result = &values[instruction[2]];

	switch (spirv_op(instruction)) {
	case SpvOpConstant:
		result->step = MIN(instruction[3], -instruction[3]);
		break;
	case SpvOpSpecConstantOp:
		if (instruction[3] != SpvOpIMul)
			break;
		result->step = values[instruction[5]].step;
		result->is_scaled = true;
		break;
	case SpvOpIMul:
		result->step = values[instruction[4]].step;
		result->is_scaled = true;
		break;
	case SpvOpConvertPtrToU:
		result->base = values[instruction[3]].type;
		result->step = 0;
		break;
	case SpvOpIAdd:
	case SpvOpISub: {
		bool is_swapped = values[instruction[4]].base;
		const struct spirv_value *address = &values[instruction[3 + is_swapped]];
		const struct spirv_value *added = &values[instruction[4 - is_swapped]];

		if (!address->base)
			break;
		result->base = address->base;
		result->step = common_divisor(address->step, added->step);
		result->is_scaled = added->is_scaled;
		break;
	}
	case SpvOpConvertUToPtr: {
		const struct spirv_value *address = &values[instruction[3]];
		struct access *access = &tracer->accesses[result->type];

		if (address->base != result->type)
			break;
		access->step = common_divisor(access->step, address->step);
		access->is_scaled |= address->is_scaled;
		break;
	}
	default:
		break;
	}
}

static void trace(const struct tracer *tracer, const uint32_t *instruction)
{
	switch (spirv_op(instruction)) {
	case SpvOpAccessChain:
	case SpvOpInBoundsAccessChain:
	case SpvOpPtrAccessChain:
	case SpvOpInBoundsPtrAccessChain:
		note_use(tracer, instruction[3]);
		tracer->values[instruction[2]].origin = tracer->values[instruction[3]].origin;
		break;
	case SpvOpLoad:
		note_transfer(tracer, instruction, instruction[3], instruction[2], 4);
		break;
	case SpvOpStore:
		note_transfer(tracer, instruction, instruction[1], instruction[2], 3);
		break;
	case SpvOpImageTexelPointer:
		note_use(tracer, instruction[3]);
		break;
	case SpvOpCopyMemory:
		note_use(tracer, instruction[1]);
		note_use(tracer, instruction[2]);
		break;
	/* These hand a variable on under another id, which is not followed. */
	case SpvOpCopyObject:
	case SpvOpFunctionCall:
	case SpvOpPhi:
	case SpvOpSelect:
		for (uint32_t i = 3; i < spirv_length(instruction); i++)
			tracer->accesses[instruction[i]].is_used = true;
		break;
	default:
		break;
	}
}

const struct access *find_accesses(const struct spirv_module *module)
{
	uint32_t bound = spirv_bound(module->binary);
	struct tracer tracer = {module, ARENA_NEW(module->arena, struct access, bound),
	                        allocate(bound * sizeof(struct spirv_value))};

	SPIRV_FOREACH (module->binary, instruction) {
		if (has_typed_result(instruction)) {
			tracer.values[instruction[2]] = (struct spirv_value){
			        .type = instruction[1], .origin = instruction[1], .step = 1};
			trace_indexing(&tracer, instruction);
		}
		trace(&tracer, instruction);
	}
	free(tracer.values);
	return tracer.accesses;
}
