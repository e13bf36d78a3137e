#include "daemon/compiler/cuda/probe.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/compiler/type_table.h"
#include "daemon/ipc/embed.h"
#include "protocol/dtype.h"

EMBED_TEXT(probe_text, EMBEDDED("daemon/compiler/cuda/probe.cuh"));
EMBED_TEXT(members_text, EMBEDDED("daemon/compiler/cuda/members.cuh"));

/* The parts of a type's code, as in probe.cuh. */
enum {
	LANES_SHIFT = 8,
	IS_POINTER = BIT(16),
	IS_CONST = BIT(17),
	IS_VOID = BIT(18),
	IS_ARRAY = BIT(19),
	IS_STRUCT = BIT(20),
	IS_BYTE = BIT(21),
	MINIFLOAT_SHIFT = 24,
};

/* The code that binds members grows with the square of this. */
enum { MAX_MEMBERS = 32 };

/* The floats of 8 bits and fewer. Integers can carry their bits, and the first two kinds, which
 * members.cuh refers to, also have a dtype. */
static const struct minifloat {
	const char *name;
	uint32_t dtypes;
} minifloats[] = {
        {"__nv_fp8_e4m3", BIT(DTYPE_FLOAT8_E4M3FN)},
        {"__nv_fp8_e5m2", BIT(DTYPE_FLOAT8_E5M2)},
        {"__nv_fp8x2_e4m3", BIT(DTYPE_FLOAT8_E4M3FN)},
        {"__nv_fp8x2_e5m2", BIT(DTYPE_FLOAT8_E5M2)},
        {"__nv_fp8x4_e4m3", BIT(DTYPE_FLOAT8_E4M3FN)},
        {"__nv_fp8x4_e5m2", BIT(DTYPE_FLOAT8_E5M2)},
        {"__nv_fp8_e8m0", 0},
        {"__nv_fp8x2_e8m0", 0},
        {"__nv_fp8x4_e8m0", 0},
        {"__nv_fp6_e2m3", 0},
        {"__nv_fp6x2_e2m3", 0},
        {"__nv_fp6x4_e2m3", 0},
        {"__nv_fp6_e3m2", 0},
        {"__nv_fp6x2_e3m2", 0},
        {"__nv_fp6x4_e3m2", 0},
        {"__nv_fp4_e2m1", 0},
        {"__nv_fp4x2_e2m1", 0},
        {"__nv_fp4x4_e2m1", 0},
};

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

/* A struct with too many members meets the top rank, whose result is of no use. */
static void append_binders(struct bytes *out)
{
	struct bytes braces = {0};
	struct bytes names = {0};

	bytes_append_string(out, "#if __cplusplus >= 201703L\nnamespace __gpud {\n");
	for (int count = 1; count <= MAX_MEMBERS + 1; count++) {
		bytes_append_string(&braces, count > 1 ? ",{}" : "{}");
		bytes_printf(&names, "%s_M%d", count > 1 ? "," : "", count);
		bytes_printf(
		        out,
		        "template <class _Type, class = decltype(_Type{%s})> __device__ constexpr "
		        "auto __bind(__overlay<_Type> &__x, __rank<%d>) ",
		        braces.data, count);
		if (count > MAX_MEMBERS)
			bytes_append_string(out, "{ return 0; }\n}\n#endif\n");
		else
			bytes_printf(out,
			             "{ auto &[%s] = __x.__whole; return __locate(__x, %s); }\n",
			             names.data, names.data);
	}
	bytes_free(&braces);
	bytes_free(&names);
}

static bool may_name_class(const char *text)
{
	return strstr(text, "struct") || strstr(text, "class") || strstr(text, "include");
}

/* The code for classes would add a quarter to the time that a small kernel takes to compile. */
static bool may_have_classes(const struct kernel_spec *kernel)
{
	for (size_t i = 0; i < kernel->n_defines; i++)
		if (may_name_class(kernel->defines[i].value))
			return true;
	return may_name_class(kernel->code.data);
}

void probe_append_header(struct bytes *out, const struct kernel_spec *kernel, bool finds_members)
{
	bytes_append_string(out, probe_text);
	if (!may_have_classes(kernel))
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(minifloats); i++)
		bytes_printf(
		        out,
		        "struct %s;\nnamespace __gpud { __GPUD_TYPE(%s, %zu * __minifloat) }\n",
		        minifloats[i].name, minifloats[i].name, i + 1);
	if (!finds_members)
		return;
	bytes_printf(out, "#define __GPUD_TOP_RANK %d\n%s", MAX_MEMBERS + 1, members_text);
	append_binders(out);
}

char *probe_expression(struct arena *arena, const char *address)
{
	return arena_format(arena, PROBE_PREFIX "<__gpud::__describe<decltype(%s)>::__type>",
	                    address);
}

/* A function that takes a pointer to each. */
const char *probe_variables(struct arena *arena, const char *const *names, size_t count)
{
	struct bytes list = {0};

	for (size_t i = 0; i < count; i++)
		bytes_printf(&list, "%sdecltype(%s) *", i ? ", " : "", names[i] ?: "void()");
	const char *address = arena_format(arena, "(void (*)(%s))0", bytes_string(&list));
	bytes_free(&list);
	return address;
}

bool probe_is_blamed(const char *log)
{
	return strstr(log, "instantiation of class \"__gpud::");
}

/* The numbers that start a type. */
struct node {
	uint64_t code, size, align, count;
};

struct decoder {
	const char *rest; /* of the mangled name */
	struct type_table table;
};

/* Each number is mangled as Ly, its digits, and E. */
static bool has_number(const struct decoder *decoder)
{
	return strstr(decoder->rest, "Ly");
}

static uint64_t read_number(struct decoder *decoder)
{
	if (!has_number(decoder))
		return 0;
	decoder->rest = strstr(decoder->rest, "Ly") + strlen("Ly");
	return strtoull(decoder->rest, NULL, 10);
}

static struct node read_node(struct decoder *decoder)
{
	struct node node;

	node.code = read_number(decoder);
	node.size = read_number(decoder);
	node.align = read_number(decoder);
	node.count = read_number(decoder);
	return node;
}

/* DTYPE_COUNT or more if the type is no number and no vector. */
static unsigned dtype_of(uint64_t code)
{
	return (uint8_t)code - 1U;
}

static unsigned lanes_of(uint64_t code)
{
	return (uint8_t)(code >> LANES_SHIFT);
}

static const struct minifloat *minifloat_of(uint64_t code)
{
	uint64_t index = (code >> MINIFLOAT_SHIFT) - 1;

	return index < ARRAY_LENGTH(minifloats) ? &minifloats[index] : NULL;
}

/* Moves past a pointer and any arrays that it refers to. Returns the code of their elements, with
 * IS_CONST if they cannot be written. */
static uint64_t read_referent(struct decoder *decoder)
{
	uint64_t code, constness = 0;

	do {
		code = read_node(decoder).code;
		constness |= code & IS_CONST;
	} while (code & IS_ARRAY);
	return code | constness;
}

/* Takes a copy of the decoder, to look ahead. A pointer to arrays is named after their elements. */
static void name_parameter(struct decoder ahead, struct parameter *parameter)
{
	uint64_t code = read_node(&ahead).code;
	const char *stars = "";
	char lanes[4] = "";

	if (code & IS_POINTER) {
		code = read_referent(&ahead);
		parameter->read_only = (code & IS_CONST) != 0;
		stars = " *";
	}
	/* An array of pointers is read-only if neither they nor what they refer to can change. */
	if (code & IS_POINTER) {
		stars = parameter->read_only ? " *const *" : " **";
		code = read_referent(&ahead);
		parameter->read_only &= (code & IS_CONST) != 0;
	}

	const char *base = code & IS_VOID ? "void" : "struct";
	if (minifloat_of(code))
		base = minifloat_of(code)->name;
	if (dtype_of(code) < DTYPE_COUNT)
		base = lanes_of(code) ? c_names[dtype_of(code)].vector
		                      : c_names[dtype_of(code)].scalar;
	if (lanes_of(code))
		snprintf(lanes, sizeof(lanes), "%u", lanes_of(code));
	snprintf(parameter->type_name, sizeof(parameter->type_name), "%s%s%s%s",
	         code & IS_CONST ? "const " : "", base, lanes, stars);
}

static void read_type(struct decoder *decoder, uint32_t index);

static void read_members(struct decoder *decoder, struct type *type)
{
	type->kind = TYPE_STRUCT;
	type->count = MIN(type->count, MAX_MEMBERS);
	type->inner = type_table_reserve(&decoder->table, type->count);
	for (uint32_t i = 0; i < type->count; i++) {
		uint32_t offset = read_number(decoder);

		read_type(decoder, type->inner + i);
		type_table_at(&decoder->table, type->inner + i)->offset = offset;
	}
}

static void read_elements(struct decoder *decoder, struct type *type)
{
	type->kind = TYPE_ARRAY;
	type->inner = type_table_reserve(&decoder->table, 1);
	read_type(decoder, type->inner);
	type->stride = type_table_at(&decoder->table, type->inner)->size;
}

/* A pointer can be indexed, so it refers to an array of open length. */
static void read_pointee(struct decoder *decoder, struct type *type)
{
	struct type array = {0};

	type->kind = TYPE_POINTER;
	type->inner = type_table_reserve(&decoder->table, 1);
	read_elements(decoder, &array);
	array.align = type_table_at(&decoder->table, array.inner)->align;
	type_table_set(&decoder->table, type->inner, array);
}

static void describe_number(struct type_table *table, uint64_t code, struct type *type)
{
	uint32_t width = dtype_size(dtype_of(code));
	struct type scalar = {TYPE_SCALAR, dtype_of(code), width, .align = width,
	                      .dtypes = code & IS_BYTE ? BIT(DTYPE_UINT8) : 0};

	if (!lanes_of(code)) {
		*type = scalar;
		return;
	}
	*type = (struct type){TYPE_ARRAY,           .size = lanes_of(code) * width,
	                      .align = type->align, .count = lanes_of(code),
	                      .stride = width,      .inner = type_table_reserve(table, 1)};
	type->is_vector = true;
	type_table_set(table, type->inner, scalar);
}

static void read_type(struct decoder *decoder, uint32_t index)
{
	struct node node = read_node(decoder);
	struct type type = {TYPE_OPAQUE, .size = MIN(node.size, UINT32_MAX),
	                    .align = MAX((uint32_t)node.align, 1),
	                    .count = MIN(node.count, UINT32_MAX)};

	if (node.code & IS_STRUCT)
		read_members(decoder, &type);
	else if (node.code & IS_ARRAY)
		read_elements(decoder, &type);
	else if (node.code & IS_POINTER)
		read_pointee(decoder, &type);
	else if (dtype_of(node.code) < DTYPE_COUNT)
		describe_number(&decoder->table, node.code, &type);
	else if (minifloat_of(node.code))
		type.dtypes = minifloat_of(node.code)->dtypes | integer_dtypes(1) |
		              integer_dtypes(type.size);
	else
		type.dtypes = ANY_DTYPE;
	type_table_set(&decoder->table, index, type);
}

struct parameter *probe_decode(const char *mangled, struct arena *arena,
                               struct signature *signature)
{
	struct decoder decoder = {.rest = mangled};
	struct bytes list = {0};

	while (has_number(&decoder)) {
		struct parameter parameter = {PARAMETER_VALUE,
		                              .type = type_table_reserve(&decoder.table, 1)};
		struct decoder ahead = decoder;
		struct node node = read_node(&ahead);

		name_parameter(decoder, &parameter);
		read_type(&decoder, parameter.type);
		parameter.offset = roundup(signature->value_bytes, MAX(node.align, 1));
		signature->value_bytes = parameter.offset + node.size;
		bytes_append(&list, &parameter, sizeof(parameter));
	}

	struct parameter *parameters = arena_copy(arena, list.data, list.size);
	signature->parameters = parameters;
	signature->n_parameters = list.size / sizeof(*parameters);
	signature->types = type_table_take(&decoder.table, arena, &signature->n_types);
	bytes_free(&list);
	return parameters;
}

struct variable *probe_decode_variables(const char *mangled, struct arena *arena, size_t count)
{
	struct variable *variables = ARENA_NEW(arena, struct variable, count);
	struct decoder decoder = {.rest = mangled};

	for (size_t i = 0; i < count; i++) {
		read_node(&decoder); /* the pointer to it */

		struct decoder ahead = decoder;
		variables[i].size = read_node(&ahead).size;
		read_type(&decoder, type_table_reserve(&decoder.table, 1));
		variables[i].types = type_table_take(&decoder.table, arena, &variables[i].n_types);
	}
	return variables;
}
