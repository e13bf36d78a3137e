#include "daemon/compiler/vulkan/types.h"

enum { ADDRESS_SIZE = 8, MAX_TYPES = 65536 };

/* A matrix's layout is a decoration of the member that holds it, maybe inside arrays. */
struct matrix_layout {
	uint32_t stride;
	bool row_major;
};

enum dtype scalar_dtype(const uint32_t *type)
{
	unsigned order = __builtin_ctz(type[2] / 8);

	if (spirv_op(type) == SpvOpTypeFloat)
		return type[2] == 16   ? DTYPE_FLOAT16
		       : type[2] == 32 ? DTYPE_FLOAT32
		                       : DTYPE_FLOAT64;
	return (type[3] ? DTYPE_INT8 : DTYPE_UINT8) + order;
}

struct type *types_at(const struct type_table *table, uint32_t index)
{
	return (struct type *)table->types.data + index;
}

static uint32_t reserve(struct type_table *table, uint32_t count)
{
	uint32_t first = table->types.size / sizeof(struct type);

	table->failed |= first > MAX_TYPES;
	for (uint32_t i = 0; i < count; i++)
		bytes_append(&table->types, &(struct type){TYPE_OPAQUE, .align = 1},
		             sizeof(struct type));
	return first;
}

uint32_t types_add_opaque(struct type_table *table)
{
	return reserve(table, 1);
}

static void fill(struct type_table *table, uint32_t index, uint32_t id,
                 struct matrix_layout layout);

static void fill_member(struct type_table *table, uint32_t index, uint32_t struct_id,
                        uint32_t member)
{
	const struct spirv_module *module = table->module;
	struct matrix_layout layout = {
	        module_decoration_value(module, struct_id, member, SpvDecorationMatrixStride),
	        module_decoration(module, struct_id, member, SpvDecorationRowMajor),
	};

	fill(table, index, module->definitions[struct_id][2 + member], layout);
	types_at(table, index)->offset =
	        module_decoration_value(module, struct_id, member, SpvDecorationOffset);
}

static struct type make_struct(struct type_table *table, const uint32_t *type)
{
	struct type result = {TYPE_STRUCT, .align = 1, .count = spirv_length(type) - 2};

	result.inner = reserve(table, result.count);
	for (uint32_t i = 0; i < result.count; i++) {
		fill_member(table, result.inner + i, type[1], i);
		const struct type *member = types_at(table, result.inner + i);
		result.size = MAX(result.size, member->offset + member->size);
	}
	return result;
}

/* With no `stride`, the elements are adjacent. */
static struct type make_array(struct type_table *table, uint32_t element_id, uint32_t count,
                              uint32_t stride, struct matrix_layout layout)
{
	uint32_t inner = reserve(table, 1);

	fill(table, inner, element_id, layout);
	uint32_t size = types_at(table, inner)->size;
	stride = stride ? stride : size;
	return (struct type){TYPE_ARRAY,       .size = count ? (count - 1) * stride + size : 0,
	                     .align = 1,       .count = count,
	                     .stride = stride, .inner = inner};
}

static struct type make_matrix(struct type_table *table, const uint32_t *type,
                               struct matrix_layout layout)
{
	struct type matrix = make_array(table, type[2], type[3], layout.stride, layout);
	struct type *column = types_at(table, matrix.inner);

	if (layout.row_major && !table->failed) {
		matrix.stride = column->stride;
		column->stride = layout.stride;
		column->size = (column->count - 1) * column->stride + matrix.stride;
		matrix.size = (matrix.count - 1) * matrix.stride + column->size;
	}
	return matrix;
}

static struct type make_type(struct type_table *table, uint32_t id, struct matrix_layout layout)
{
	const struct spirv_module *module = table->module;
	const uint32_t *type = module->definitions[id];
	uint32_t count = 0;

	switch (spirv_op(type)) {
	case SpvOpTypeInt:
	case SpvOpTypeFloat:
		return (struct type){TYPE_SCALAR, scalar_dtype(type), type[2] / 8, .align = 1};
	case SpvOpTypeVector:
		return make_array(table, type[2], type[3], 0, layout);
	case SpvOpTypeMatrix:
		return make_matrix(table, type, layout);
	case SpvOpTypeArray:
	case SpvOpTypeRuntimeArray:
		table->failed |= spirv_op(type) == SpvOpTypeArray &&
		                 !module_evaluate(module, type[3], &count);
		return make_array(
		        table, type[2], count,
		        module_decoration_value(module, id, WHOLE, SpvDecorationArrayStride),
		        layout);
	case SpvOpTypeStruct:
		return make_struct(table, type);
	case SpvOpTypePointer: /* a buffer reference, which may refer to its own type */
		return (struct type){TYPE_POINTER, .size = ADDRESS_SIZE, .align = 1,
		                     .inner = types_add_opaque(table)};
	default:
		table->failed = true;
		return (struct type){TYPE_OPAQUE, .align = 1};
	}
}

static void fill(struct type_table *table, uint32_t index, uint32_t id, struct matrix_layout layout)
{
	if (table->failed)
		return;
	struct type type = make_type(table, id, layout); /* this moves the table */
	*types_at(table, index) = type;
}

uint32_t types_add(struct type_table *table, uint32_t struct_id, uint32_t member)
{
	uint32_t index = reserve(table, 1);

	if (member == WHOLE)
		fill(table, index, struct_id, (struct matrix_layout){0});
	else
		fill_member(table, index, struct_id, member);
	return index;
}

void type_print(const struct spirv_module *module, uint32_t id, struct bytes *out)
{
	static const char *const names[DTYPE_COUNT][2] = {
	        [DTYPE_INT8] = {"int8_t", "i8"},        [DTYPE_UINT8] = {"uint8_t", "u8"},
	        [DTYPE_INT16] = {"int16_t", "i16"},     [DTYPE_UINT16] = {"uint16_t", "u16"},
	        [DTYPE_INT32] = {"int", "i"},           [DTYPE_UINT32] = {"uint", "u"},
	        [DTYPE_INT64] = {"int64_t", "i64"},     [DTYPE_UINT64] = {"uint64_t", "u64"},
	        [DTYPE_FLOAT16] = {"float16_t", "f16"}, [DTYPE_FLOAT32] = {"float", ""},
	        [DTYPE_FLOAT64] = {"double", "d"},
	};
	const uint32_t *const *types = module->definitions;
	const uint32_t *type = types[id];
	uint32_t count;

	switch (spirv_op(type)) {
	case SpvOpTypeInt:
	case SpvOpTypeFloat:
		bytes_append_string(out, names[scalar_dtype(type)][0]);
		break;
	case SpvOpTypeVector:
		bytes_printf(out, "%svec%u", names[scalar_dtype(types[type[2]])][1], type[3]);
		break;
	case SpvOpTypeMatrix:
		bytes_printf(out, "%smat%ux%u", names[scalar_dtype(types[types[type[2]][2]])][1],
		             type[3], types[type[2]][3]);
		break;
	case SpvOpTypeArray:
	case SpvOpTypeRuntimeArray:
		type_print(module, type[2], out);
		if (spirv_op(type) == SpvOpTypeArray && module_evaluate(module, type[3], &count))
			bytes_printf(out, "[%u]", count);
		else
			bytes_append_string(out, "[]");
		break;
	case SpvOpTypeImage:
		bytes_append_string(out, "image");
		break;
	case SpvOpTypePointer:
		bytes_printf(out, "%s *", module_name(module, type[3], WHOLE));
		break;
	default:
		bytes_append_string(out, *module_name(module, id, WHOLE)
		                                 ? module_name(module, id, WHOLE)
		                                 : "struct");
	}
}

uint64_t type_packed_size(const struct spirv_module *module, uint32_t id)
{
	const uint32_t *type = module->definitions[id];
	uint64_t size = 0;
	uint32_t count = 1;

	switch (spirv_op(type)) {
	case SpvOpTypeInt:
	case SpvOpTypeFloat:
		return type[2] / 8;
	case SpvOpTypeVector:
	case SpvOpTypeMatrix:
		return type[3] * type_packed_size(module, type[2]);
	case SpvOpTypeArray:
		module_evaluate(module, type[3], &count);
		size = count * type_packed_size(module, type[2]);
		break;
	case SpvOpTypeStruct:
		for (uint32_t i = 2; i < spirv_length(type); i++)
			size += type_packed_size(module, type[i]);
		break;
	default:
		return sizeof(uint32_t);
	}
	return MIN(size, UINT32_MAX);
}
