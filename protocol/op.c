#include "protocol/op.h"

#include <inttypes.h>

const char *const op_names[N_OPS] = {
#define OP(id, name, ...) name,
#include "protocol/ops.def"
#undef OP
};

static const struct {
	size_t arity;
	enum op_family family;
} ops[N_OPS] = {
#define OP(id, name, arity, family) {arity, FAMILY_##family},
#include "protocol/ops.def"
#undef OP
};

size_t op_arity(enum op op)
{
	return ops[op].arity;
}

enum op_family op_family(enum op op)
{
	return ops[op].family;
}

/* Of the ops, only `compare` takes the other dtypes. */
static bool has_arithmetic(enum dtype dtype)
{
	return dtype_class(dtype) != DTYPE_CLASS_COMPLEX && !dtype_is_float8(dtype);
}

static enum dtype reduced_dtype(enum op op, enum dtype dtype)
{
	if (op == OP_ARGMAX || op == OP_ARGMIN)
		return DTYPE_INT64;
	if (op == OP_MAX || op == OP_MIN || dtype_class(dtype) == DTYPE_CLASS_FLOAT)
		return dtype;
	if (op == OP_MEAN)
		return DTYPE_FLOAT64;
	return dtype_class(dtype) == DTYPE_CLASS_UNSIGNED ? DTYPE_UINT64 : DTYPE_INT64;
}

static bool infer_reduction(struct op_spec *op, struct layout in, struct layout *out,
                            struct error *err)
{
	int64_t rank = (int64_t)MAX(in.shape.rank, 1);

	if (!has_arithmetic(in.dtype))
		return error_set(err, ERR_INVALID,
		                 "%s takes integers, or real floats of 16 bits or more, not %s",
		                 op_names[op->op], dtype_names[in.dtype]);
	if (op->has_axis && (op->axis < -rank || op->axis >= rank))
		return error_set(err, ERR_INVALID,
		                 "axis %" PRId64 " is out of range for the shape %s", op->axis,
		                 shape_text(in.shape).text);
	op->axis += op->axis < 0 ? rank : 0;
	op->has_axis &= in.shape.rank > 0;
	out->dtype = reduced_dtype(op->op, in.dtype);
	for (size_t i = 0; i < in.shape.rank; i++) {
		bool is_reduced = !op->has_axis || i == (size_t)op->axis;

		if (is_reduced && !in.shape.sides[i] && op->op != OP_SUM && op->op != OP_MEAN)
			return error_set(err, ERR_INVALID,
			                 "axis %zu of the shape %s is empty, and so has no %s", i,
			                 shape_text(in.shape).text, op_names[op->op]);
		if (!is_reduced || op->keepdims)
			out->shape.sides[out->shape.rank++] = is_reduced ? 1 : in.shape.sides[i];
	}
	return true;
}

struct matrices matrices_of(struct shape shape, bool is_right)
{
	const uint64_t *end = shape.sides + shape.rank;

	if (shape.rank == 1)
		return (struct matrices){
		        {shape.sides, 0}, is_right ? end[-1] : 1, is_right ? 1 : end[-1]};
	return (struct matrices){{shape.sides, shape.rank - 2}, end[-2], end[-1]};
}

uint64_t batch_side(struct shape batch, size_t from_end)
{
	return from_end < batch.rank ? batch.sides[batch.rank - 1 - from_end] : 1;
}

static bool infer_matmul(struct layout left, struct layout right, struct layout *out,
                         struct error *err)
{
	if (left.dtype == right.dtype && !has_arithmetic(left.dtype))
		return error_set(err, ERR_INVALID,
		                 "matmul takes real floats of 16 bits or more, not %s",
		                 dtype_names[left.dtype]);
	if (left.dtype != right.dtype || dtype_class(left.dtype) != DTYPE_CLASS_FLOAT)
		return error_set(err, ERR_INVALID,
		                 "matmul takes two arrays of one float dtype, not %s and %s",
		                 dtype_names[left.dtype], dtype_names[right.dtype]);
	if (!left.shape.rank || !right.shape.rank)
		return error_set(err, ERR_INVALID, "matmul takes no scalars");

	struct matrices a = matrices_of(left.shape, false);
	struct matrices b = matrices_of(right.shape, true);
	bool fits = a.columns == b.rows;
	for (size_t i = MAX(a.batch.rank, b.batch.rank); i-- > 0;) {
		uint64_t first = batch_side(a.batch, i);
		uint64_t second = batch_side(b.batch, i);

		fits &= first == second || first == 1 || second == 1;
		out->shape.sides[out->shape.rank++] = first == 1 ? second : first;
	}
	if (left.shape.rank > 1)
		out->shape.sides[out->shape.rank++] = a.rows;
	if (right.shape.rank > 1)
		out->shape.sides[out->shape.rank++] = b.columns;
	out->dtype = left.dtype;
	return fits || error_set(err, ERR_INVALID,
	                         "matmul takes [..., M, K] and [..., K, N], not %s and %s",
	                         shape_text(left.shape).text, shape_text(right.shape).text);
}

struct mip_level mip_first(struct shape image)
{
	return (struct mip_level){image.sides[0], image.sides[1],
	                          image.rank > 2 ? image.sides[2] : 1, 0};
}

bool mip_next(struct mip_level *level, struct shape image)
{
	if (level->height != image.sides[0] || level->width != image.sides[1])
		level->offset += level->height * level->width * level->channels;
	if (level->height == 1 && level->width == 1)
		return false;
	level->height = MAX(level->height / 2, 1);
	level->width = MAX(level->width / 2, 1);
	return true;
}

static bool infer_mipmap(struct op_spec *op, struct layout image, struct layout *out,
                         struct error *err)
{
	struct shape shape = image.shape;

	if (shape.rank < 2 || shape.rank > 3 || !shape_product(shape, 0, shape.rank) ||
	    mip_first(shape).channels > 4 || MAX(shape.sides[0], shape.sides[1]) > INT32_MAX)
		return error_set(err, ERR_INVALID,
		                 "mipmap takes [height, width, 1 to 4 channels], not %s",
		                 shape_text(shape).text);
	if (image.dtype != DTYPE_UINT8 && image.dtype != DTYPE_UINT16 &&
	    image.dtype != DTYPE_FLOAT32)
		return error_set(err, ERR_INVALID, "mipmap takes uint8, uint16 or float32, not %s",
		                 dtype_names[image.dtype]);
	if (op->color == COLOR_BY_DTYPE)
		op->color = image.dtype == DTYPE_FLOAT32 ? COLOR_RAW : COLOR_SRGB;

	struct mip_level level = mip_first(shape);
	while (mip_next(&level, shape))
		continue;
	out->dtype = image.dtype;
	out->shape.sides[out->shape.rank++] = level.offset;
	return true;
}

static bool infer_compare(struct op_spec *op, struct layout actual, struct layout expected,
                          struct error *err)
{
	/* That of an 8-bit float lets it be off by one step. */
	static const double tolerances[DTYPE_COUNT] = {
	        [DTYPE_FLOAT8_E5M2] = 0.25, [DTYPE_FLOAT8_E4M3FN] = 0.125, [DTYPE_FLOAT16] = 2e-3,
	        [DTYPE_BFLOAT16] = 1.6e-2,  [DTYPE_FLOAT32] = 1e-4,        [DTYPE_FLOAT64] = 1e-9,
	};
	bool are_alike = !dtype_is_integer(actual.dtype) &&
	                 dtype_class(actual.dtype) == dtype_class(expected.dtype);

	if ((actual.dtype != expected.dtype && !are_alike) ||
	    !shape_equal(actual.shape, expected.shape))
		return error_set(err, ERR_INVALID,
		                 "compare takes one shape, and one dtype, two float dtypes or two "
		                 "complex ones, not %s %s and %s %s",
		                 dtype_names[actual.dtype], shape_text(actual.shape).text,
		                 dtype_names[expected.dtype], shape_text(expected.shape).text);
	if (op->rtol < 0)
		op->rtol = MAX(tolerances[dtype_part(actual.dtype)],
		               tolerances[dtype_part(expected.dtype)]);
	return true;
}

bool op_infer(struct op_spec *op, const struct layout *args, struct arena *arena,
              struct layout *out, struct error *err)
{
	*out = (struct layout){.shape.sides = ARENA_NEW(arena, uint64_t, MAX_RANK)};
	switch (op_family(op->op)) {
	case FAMILY_REDUCTION:
		return infer_reduction(op, args[0], out, err);
	case FAMILY_MATMUL:
		return infer_matmul(args[0], args[1], out, err);
	case FAMILY_COMPARE:
		return infer_compare(op, args[0], args[1], err);
	default:
		return infer_mipmap(op, args[0], out, err);
	}
}
