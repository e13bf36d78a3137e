#include <math.h>

#include "daemon/prepare/builtin.h"

enum { THREADS = 256, MAX_BLOCKS = 65535 };

/* This dtype has no infinity, so normal values stop here. */
#define LARGEST_E4M3 448.0

/* The arguments of kernels/random.cu. */
struct recipe {
	uint64_t a, b, lowest, highest;
};

static __int128 integer_value(const struct number *number)
{
	/* 2^64 is too large for an integer, but is where uint64 ends. */
	if (number->kind == NUMBER_REAL)
		return (__int128)1 << 64;
	return number->negative ? -(__int128)number->magnitude : number->magnitude;
}

static bool plan_integers(const struct buffer_spec *buffer, struct recipe *recipe,
                          struct error *err)
{
	const struct random_spec *random = &buffer->random;
	const char *name = dtype_names[buffer->dtype];
	__int128 span = (__int128)1
	                << (buffer->dtype == DTYPE_BOOL ? 1 : 8 * dtype_size(buffer->dtype));
	__int128 first = dtype_class(buffer->dtype) == DTYPE_CLASS_SIGNED ? -span / 2 : 0;
	__int128 bounds[2] = {random->is_given[1] ? 0 : first, first + span};

	if (random->is_normal)
		return error_set(err, ERR_INVALID, "`mean` and `std` need a float dtype, not %s",
		                 name);
	for (size_t i = 0; i < 2; i++) {
		if (!random->is_given[i])
			continue;
		if (random->values[i].kind == NUMBER_REAL && random->values[i].real != 0x1p64)
			return error_set(err, ERR_INVALID, "%s needs whole bounds, not %g", name,
			                 random->values[i].real);
		bounds[i] = integer_value(&random->values[i]);
	}
	if (bounds[0] >= bounds[1] || bounds[0] < first || bounds[1] > first + span)
		return error_set(err, ERR_INVALID,
		                 "`low` must be below `high`, and %s must hold all between", name);
	*recipe = (struct recipe){(uint64_t)bounds[0], .b = (uint64_t)(bounds[1] - bounds[0])};
	return true;
}

/* The nearest value of the dtype that is at least `bound` or, for `below`, less than it. */
static bool representable(enum dtype dtype, double bound, bool below, double *value,
                          struct error *err)
{
	uint64_t sign = (uint64_t)1 << (8 * dtype_size(dtype) - 1);
	uint64_t bits = 0;

	if (!number_store(&(struct number){NUMBER_REAL, .real = bound}, dtype, &bits, err))
		return false;
	*value = number_load(dtype, &bits);
	if ((*value < bound) == below)
		return true;
	if (*value == 0)
		bits = below ? sign | 1 : 1;
	else
		bits += (*value < 0) == below ? 1 : -1;
	*value = number_load(dtype, &bits);
	return true;
}

static uint64_t float_bits(enum dtype dtype, double value)
{
	uint64_t bits = 0;

	if (dtype == DTYPE_FLOAT64)
		memcpy(&bits, &value, sizeof(value));
	else
		memcpy(&bits, &(float){(float)value}, sizeof(float));
	return bits;
}

static bool plan_floats(const struct buffer_spec *buffer, struct recipe *recipe, struct error *err)
{
	const struct random_spec *random = &buffer->random;
	enum dtype dtype = dtype_part(buffer->dtype);
	double first = random->is_given[0] ? random->values[0].real : 0;
	double second = random->is_given[1] ? random->values[1].real : 1;
	double scale = random->is_normal ? second : second - first;
	double limit = dtype == DTYPE_FLOAT8_E4M3FN ? LARGEST_E4M3 : INFINITY;
	double lowest;
	double highest;

	if (!isfinite(first) || !isfinite(dtype == DTYPE_FLOAT64 ? scale : (float)scale) ||
	    scale < 0)
		return error_set(err, ERR_INVALID, "%s",
		                 random->is_normal
		                         ? "`mean` and `std` must be finite, and `std` at least 0"
		                         : "`low` must be below `high`, by a finite amount");
	if (!representable(dtype, first, false, &lowest, err) ||
	    !representable(dtype, second, true, &highest, err))
		return false;
	if (!random->is_normal && !(lowest <= highest)) /* one may be past the end, and so NaN */
		return error_set(err, ERR_INVALID, "%s has no value from `low` up to `high`",
		                 dtype_names[dtype]);
	*recipe = (struct recipe){
	        float_bits(dtype, first),
	        float_bits(dtype, scale),
	        float_bits(dtype, random->is_normal ? -limit : lowest),
	        float_bits(dtype, random->is_normal ? limit : highest),
	};
	return true;
}

bool plan_random(struct planner *planner, size_t buffer)
{
	const struct buffer_spec *spec = &planner->job->buffers[buffer];
	enum dtype dtype = dtype_part(spec->dtype); /* each part is drawn by itself */
	uint64_t count = spec->size / dtype_size(dtype);
	uint64_t n_blocks = MIN(howmany(count, THREADS), MAX_BLOCKS);
	struct variant variant = {
	        BUILTIN_RANDOM, THREADS, {{"FORMAT", dtype}, {"NORMAL", spec->random.is_normal}}};
	struct recipe recipe;

	if (!(dtype_is_integer(dtype) ? plan_integers : plan_floats)(spec, &recipe, planner->err))
		return false;
	LAUNCH(planner, &variant, n_blocks, buffer_argument(buffer, 0), integer_argument(count),
	       integer_argument(spec->random.seed), integer_argument(recipe.a),
	       integer_argument(recipe.b), integer_argument(recipe.lowest),
	       integer_argument(recipe.highest));
	return true;
}
