#include "daemon/compiler/cuda/probe.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/ipc/embed.h"
#include "protocol/dtype.h"

EMBED_TEXT(probe_text, EMBEDDED("daemon/compiler/cuda/probe.cuh"));
const char *const probe_header = probe_text;

enum { CODES, SIZES, ALIGNMENTS, TARGET_ALIGNMENTS, N_ROWS };
enum { LANES_SHIFT = 8, IS_POINTER = BIT(16), IS_CONST = BIT(17), IS_VOID = BIT(18) };

/* A pointer, a vector and its element. */
enum { MAX_TYPES_A_PARAMETER = 3 };

static const struct {
	const char *scalar;
	const char *vector;
} c_names[DTYPE_COUNT] = {
        [DTYPE_BOOL] = {"bool", "bool"},
        [DTYPE_INT8] = {"char", "char"},
        [DTYPE_INT16] = {"short", "short"},
        [DTYPE_INT32] = {"int", "int"},
        [DTYPE_INT64] = {"long long", "longlong"},
        [DTYPE_UINT8] = {"unsigned char", "uchar"},
        [DTYPE_UINT16] = {"unsigned short", "ushort"},
        [DTYPE_UINT32] = {"unsigned int", "uint"},
        [DTYPE_UINT64] = {"unsigned long long", "ulonglong"},
        [DTYPE_FLOAT16] = {"__half", "__half"},
        [DTYPE_BFLOAT16] = {"__nv_bfloat16", "__nv_bfloat16"},
        [DTYPE_FLOAT32] = {"float", "float"},
        [DTYPE_FLOAT64] = {"double", "double"},
};

char *probe_expression(struct arena *arena, const char *address)
{
	return arena_format(arena, PROBE_PREFIX "<__gpud::__describe<decltype(%s)>::__type>",
	                    address);
}

static unsigned lanes_of(uint64_t code)
{
	return (uint8_t)(code >> LANES_SHIFT);
}

static void name_type(uint64_t code, char *name, size_t size)
{
	unsigned dtype = (uint8_t)code - 1U;
	const char *base = code & IS_VOID ? "void" : "struct";
	char lanes[4] = "";

	if (dtype < DTYPE_COUNT)
		base = lanes_of(code) ? c_names[dtype].vector : c_names[dtype].scalar;
	if (lanes_of(code))
		snprintf(lanes, sizeof(lanes), "%u", lanes_of(code));
	snprintf(name, size, "%s%s%s%s", code & IS_CONST ? "const " : "", base, lanes,
	         code & IS_POINTER ? " *" : "");
}

/* Writes a value's types from `types[index]` on. Returns the next free index. */
static uint32_t add_value_types(struct type *types, uint32_t index, uint64_t code, uint32_t size,
                                uint32_t align)
{
	unsigned dtype = (uint8_t)code - 1U;
	unsigned lanes = lanes_of(code);

	if (dtype >= DTYPE_COUNT) {
		types[index] = (struct type){TYPE_OPAQUE, .size = size, .align = align};
		return index + 1;
	}

	uint32_t width = dtype_size(dtype);
	if (lanes) {
		types[index] =
		        (struct type){TYPE_ARRAY,     .size = lanes * width, .align = align,
		                      .count = lanes, .stride = width,       .inner = index + 1};
		index++;
	}
	types[index] = (struct type){TYPE_SCALAR, dtype, width, .align = width};
	return index + 1;
}

/* Each number is mangled as Ly, its digits, and E. */
static uint64_t *read_numbers(const char *mangled, struct arena *arena, size_t *count)
{
	uint64_t *numbers = ARENA_NEW(arena, uint64_t, strlen(mangled) / strlen("Ly0E"));

	*count = 0;
	for (const char *at = mangled; (at = strstr(at, "Ly")); at++)
		numbers[(*count)++] = strtoull(at + strlen("Ly"), NULL, 10);
	return numbers;
}

struct parameter *probe_decode(const char *mangled, struct arena *arena,
                               struct signature *signature)
{
	size_t count;
	const uint64_t *numbers = read_numbers(mangled, arena, &count);

	count /= N_ROWS;
	struct parameter *parameters = ARENA_NEW(arena, struct parameter, count);
	struct type *types = ARENA_NEW(arena, struct type, count * MAX_TYPES_A_PARAMETER);
	uint32_t n_types = 0;
	uint32_t end = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t code = numbers[CODES * count + i];
		uint32_t size = numbers[SIZES * count + i];
		uint32_t align = numbers[ALIGNMENTS * count + i];

		parameters[i] = (struct parameter){PARAMETER_VALUE, n_types, roundup(end, align),
		                                   .read_only = (code & IS_CONST) != 0};
		name_type(code, parameters[i].type_name, sizeof(parameters[i].type_name));
		end = parameters[i].offset + size;
		if (code & IS_POINTER) {
			types[n_types] = (struct type){TYPE_POINTER, .size = size, .align = align,
			                               .inner = n_types + 1};
			n_types = add_value_types(types, n_types + 1, code, 0,
			                          numbers[TARGET_ALIGNMENTS * count + i]);
		} else {
			n_types = add_value_types(types, n_types, code, size, align);
		}
	}
	signature->parameters = parameters;
	signature->n_parameters = count;
	signature->types = types;
	signature->n_types = n_types;
	signature->value_bytes = end;
	return parameters;
}
