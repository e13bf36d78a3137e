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

	/* A float with an encoding. The others of that kind need capabilities that are refused. */
	if (spirv_op(type) == SpvOpTypeFloat && spirv_length(type) > 3)
		return DTYPE_BFLOAT16;
	if (spirv_op(type) == SpvOpTypeFloat)
		return type[2] == 16   ? DTYPE_FLOAT16
		       : type[2] == 32 ? DTYPE_FLOAT32
		                       : DTYPE_FLOAT64;
	return (type[3] ? DTYPE_INT8 : DTYPE_UINT8) + order;
}

static uint32_t reserve(struct type_reader *reader, uint32_t count)
{
	reader->failed |= type_table_count(&reader->table) > MAX_TYPES;
	return type_table_reserve(&reader->table, count);
}

static uint32_t clamp_size(uint64_t size)
{
	return MIN(size, UINT32_MAX);
}

static struct type make_type(struct type_reader *reader, uint32_t id, struct matrix_layout layout);

static void fill(struct type_reader *reader, uint32_t index, uint32_t id,
                 struct matrix_layout layout)
{
	if (!reader->failed)
		type_table_set(&reader->table, index, make_type(reader, id, layout));
}

static void fill_member(struct type_reader *reader, uint32_t index, uint32_t struct_id,
                        uint32_t member)
{
	const struct spirv_module *module = reader->module;
	struct matrix_layout layout = {
	        module_decoration_value(module, struct_id, member, SpvDecorationMatrixStride),
	        module_decoration(module, struct_id, member, SpvDecorationRowMajor),
	};

	fill(reader, index, module->definitions[struct_id][2 + member], layout);
	type_table_at(&reader->table, index)->offset =
	        module_decoration_value(module, struct_id, member, SpvDecorationOffset);
}

static struct type make_struct(struct type_reader *reader, const uint32_t *type)
{
	struct type result = {TYPE_STRUCT, .align = 1, .count = spirv_length(type) - 2};

	result.inner = reserve(reader, result.count);
	for (uint32_t i = 0; i < result.count; i++) {
		fill_member(reader, result.inner + i, type[1], i);
		const struct type *member = type_table_at(&reader->table, result.inner + i);
		result.size = MAX(result.size, clamp_size((uint64_t)member->offset + member->size));
	}
	return result;
}

/* With no `stride`, the elements are adjacent. */
static struct type make_array(struct type_reader *reader, uint32_t element_id, uint32_t count,
                              uint32_t stride, struct matrix_layout layout)
{
	struct type array = {TYPE_ARRAY, .align = 1, .count = count, .inner = reserve(reader, 1)};

	fill(reader, array.inner, element_id, layout);
	uint32_t size = type_table_at(&reader->table, array.inner)->size;
	array.stride = stride ? stride : size;
	array.size = count ? clamp_size((uint64_t)(count - 1) * array.stride + size) : 0;
	return array;
}

static struct type make_vector(struct type_reader *reader, const uint32_t *type)
{
	struct type vector = make_array(reader, type[2], type[3], 0, (struct matrix_layout){0});

	vector.is_vector = true;
	return vector;
}

static struct type make_matrix(struct type_reader *reader, const uint32_t *type,
                               struct matrix_layout layout)
{
	struct type matrix = make_array(reader, type[2], type[3], layout.stride, layout);

	type_table_at(&reader->table, matrix.inner)->is_vector = false;
	struct type row = *type_table_at(&reader->table, matrix.inner);
	if (layout.row_major && !reader->failed) {
		matrix.is_row_major = true;
		matrix.count = row.count;
		row.count = type[3];
		row.size = row.count * row.stride;
		matrix.size = (matrix.count - 1) * matrix.stride + row.size;
		type_table_set(&reader->table, matrix.inner, row);
	}
	return matrix;
}

/* GLSL's stride is the block's size, rounded up to its buffer_reference_align. SPIR-V keeps only a
 * lower bound for that, so this takes the least one that explains the code's steps. 0 if none does.
 */
static uint32_t find_stride(const struct access *access, uint32_t size)
{
	for (uint64_t align = MAX(access->claimed_align, 1); size && align <= access->step;
	     align *= 2) {
		uint64_t stride = roundup(size, align);

		if (access->is_scaled ? access->step == stride : access->step % stride == 0)
			return stride;
	}
	return 0;
}

/* A buffer reference that the code only ever casts to other types is GLSL's `void *`. */
static struct type make_reference(struct type_reader *reader, const uint32_t *type)
{
	const struct access *accesses = reader->accesses;
	struct type pointer = {TYPE_POINTER, .size = ADDRESS_SIZE, .align = 1,
	                       .inner = reserve(reader, 1)};

	if (!accesses || !accesses[type[1]].is_used || reader->failed)
		return pointer;

	/* Other languages than GLSL declare the stride of a pointer that can be indexed. */
	uint32_t stride =
	        module_decoration_value(reader->module, type[1], WHOLE, SpvDecorationArrayStride);
	reader->accesses = NULL; /* the pointee may refer to its own type */
	struct type pointee =
	        stride ? make_array(reader, type[3], 0, stride, (struct matrix_layout){0})
	               : make_type(reader, type[3], (struct matrix_layout){0});
	reader->accesses = accesses;
	if (pointee.kind == TYPE_STRUCT)
		pointee.stride = find_stride(&accesses[type[1]], pointee.size);
	pointee.align = MAX(accesses[type[1]].align, 1);
	if (!reader->failed)
		type_table_set(&reader->table, pointer.inner, pointee);
	reader->failed = false; /* the shader can run with a pointee that stays opaque */
	return pointer;
}

static struct type make_type(struct type_reader *reader, uint32_t id, struct matrix_layout layout)
{
	const struct spirv_module *module = reader->module;
	const uint32_t *type = module->definitions[id];
	uint32_t count = 0;

	switch (type ? spirv_op(type) : SpvOpNop) {
	case SpvOpTypeInt:
	case SpvOpTypeFloat:
		return (struct type){TYPE_SCALAR, scalar_dtype(type), type[2] / 8, .align = 1};
	case SpvOpTypeVector:
		return make_vector(reader, type);
	case SpvOpTypeMatrix:
		return make_matrix(reader, type, layout);
	case SpvOpTypeArray:
	case SpvOpTypeRuntimeArray:
		reader->failed |= spirv_op(type) == SpvOpTypeArray &&
		                  !module_evaluate(module, type[3], &count);
		return make_array(
		        reader, type[2], count,
		        module_decoration_value(module, id, WHOLE, SpvDecorationArrayStride),
		        layout);
	case SpvOpTypeStruct:
		return make_struct(reader, type);
	case SpvOpTypePointer:
		return make_reference(reader, type);
	default:
		reader->failed = true;
		return (struct type){TYPE_OPAQUE, .align = 1};
	}
}

uint32_t types_add(struct type_reader *reader, uint32_t id, uint32_t member)
{
	uint32_t index = reserve(reader, 1);

	if (member == WHOLE)
		fill(reader, index, id, (struct matrix_layout){0});
	else
		fill_member(reader, index, id, member);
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
	        [DTYPE_FLOAT64] = {"double", "d"},      [DTYPE_BFLOAT16] = {"bfloat16_t", "bf16"},
	};
	const uint32_t *const *types = module->definitions;
	const uint32_t *type = types[id];
	uint32_t count;

	switch (type ? spirv_op(type) : SpvOpNop) {
	case SpvOpTypeInt:
	case SpvOpTypeFloat:
		bytes_append_string(out, names[scalar_dtype(type)][0]);
		break;
	case SpvOpTypeVector:
		bytes_printf(out, module->is_hlsl ? "%s%u" : "%svec%u",
		             names[scalar_dtype(types[type[2]])][!module->is_hlsl], type[3]);
		break;
	case SpvOpTypeMatrix:
		bytes_printf(out, module->is_hlsl ? "%s%ux%u" : "%smat%ux%u",
		             names[scalar_dtype(types[types[type[2]][2]])][!module->is_hlsl],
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
	case SpvOpTypePointer:
		type_print(module, type[3], out);
		bytes_append_string(out, " *");
		break;
	default:
		bytes_append_string(out, *module_name(module, id, WHOLE)
		                                 ? module_name(module, id, WHOLE)
		                                 : "struct");
	}
}
