/* Plans the launches of kernels/portable/compare.inc, which tells what each phase does. */
#include <math.h>

#include "daemon/ipc/outcome.h"
#include "daemon/prepare/builtin.h"

enum {
	THREADS = 256,
	MAX_BLOCKS = 1024,
	MIN_PASSES = 4, /* of a block over its share, to pay for its start and its end */
	VECTOR_BYTES = 16,
	TALLY_BYTES = 24,
	MAX_BINS = 2100, /* of the histogram, for float64 */
};

enum phase { CLEAR, MEASURE, COUNT, CONCLUDE, WHOLE };

/* A default atol is made on the device. It is at least `atol`, and has a `rounding` above 0. */
struct tolerance {
	double rtol, atol, rounding;
};

/* 0 for integers. */
static double smallest_denormal(enum dtype dtype)
{
	return dtype_is_integer(dtype) ? 0 : number_load(dtype, &(uint64_t){1});
}

static struct tolerance tolerance_of(const struct op_spec *op, enum dtype actual,
                                     enum dtype expected)
{
	double rounding = actual == DTYPE_FLOAT64 && expected == DTYPE_FLOAT64 ? 1e-14 : 1e-6;

	if (op->atol >= 0 || op->rtol == 0)
		return (struct tolerance){op->rtol, MAX(op->atol, 0), 0};
	return (struct tolerance){op->rtol,
	                          MAX(smallest_denormal(actual), smallest_denormal(expected)),
	                          MIN(rounding, op->rtol)};
}

/* As its bits, since the device may lack float64. A job can say -0. */
static struct argument tolerance_argument(double tolerance)
{
	uint64_t bits;

	memcpy(&bits, &(double){fabs(tolerance)}, sizeof(bits));
	return integer_argument(bits);
}

/* How many elements a thread takes at once: two vectors, and at least one of each array. */
static uint64_t pack_length(enum dtype actual, enum dtype expected)
{
	return MAX(2UL * VECTOR_BYTES / MAX(dtype_size(actual), dtype_size(expected)),
	           VECTOR_BYTES / MIN(dtype_size(actual), dtype_size(expected)));
}

static struct variant choose_variant(const struct planner *planner, enum dtype actual,
                                     enum dtype expected)
{
	bool is_wide = dtype_size(dtype_part(actual)) == sizeof(uint64_t) ||
	               dtype_size(dtype_part(expected)) == sizeof(uint64_t);
	bool screens_floats =
	        !dtype_is_integer(expected) && (!is_wide || planner->device->has_float64);

	return (struct variant){BUILTIN_COMPARE,
	                        THREADS,
	                        {{"ACTUAL", dtype_part(actual)},
	                         {"EXPECTED", dtype_part(expected)},
	                         {"PARTS", dtype_class(actual) == DTYPE_CLASS_COMPLEX ? 2 : 1},
	                         {"PACK", pack_length(actual, expected)},
	                         {"BITS", is_wide ? 64 : 32},
	                         {"SCREENS_FLOATS", screens_floats}}};
}

bool plan_compare(struct planner *planner, const struct op_spec *op)
{
	enum dtype actual = planner->job->buffers[op->args[0]].dtype;
	enum dtype expected = planner->job->buffers[op->args[1]].dtype;
	uint64_t count = planner->job->buffers[op->args[0]].size / dtype_size(actual);
	struct variant variant = choose_variant(planner, actual, expected);
	struct tolerance tolerance = tolerance_of(op, dtype_part(actual), dtype_part(expected));
	uint64_t share = pack_length(actual, expected) * THREADS * MIN_PASSES;
	uint64_t n_blocks = MIN(howmany(MAX(count, 1), share), MAX_BLOCKS);
	size_t verdict = planner_scratch(planner, SCRATCH_INDICES, sizeof(struct verdict));
	struct argument totals = null_argument(), tallies = null_argument();
	enum phase first = WHOLE, last = WHOLE;

	if (n_blocks > 1) {
		totals = buffer_argument(
		        planner_scratch(planner, SCRATCH_VALUES, MAX_BINS * sizeof(uint32_t)), 0);
		tallies = buffer_argument(
		        planner_scratch(planner, SCRATCH_VALUES + 1, n_blocks * TALLY_BYTES), 0);
		first = tolerance.rounding > 0 ? CLEAR : COUNT;
		last = CONCLUDE;
	}
	for (enum phase phase = first; phase <= last; phase++)
		LAUNCH(planner, &variant, phase == MEASURE || phase == COUNT ? n_blocks : 1,
		       buffer_argument(verdict, 0), totals, tallies,
		       buffer_argument(op->args[0], 0), buffer_argument(op->args[1], 0),
		       integer_argument(count), tolerance_argument(tolerance.rtol),
		       tolerance_argument(tolerance.atol), tolerance_argument(tolerance.rounding),
		       integer_argument(n_blocks), integer_argument(phase));
	planner_add_step(planner, (struct step_spec){STEP_CHECK, .verdict = verdict});
	return true;
}
