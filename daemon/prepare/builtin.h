/* What the plans of the built-ins share. */
#pragma once

#include "daemon/prepare/planner.h"

enum builtin {
	BUILTIN_RANDOM,
	BUILTIN_REDUCE_ROWS,
	BUILTIN_REDUCE_COLUMNS,
	BUILTIN_MATMUL,
	BUILTIN_MIPMAP,
	BUILTIN_COMPARE,
	BUILTIN_DIFFERS,
	BUILTIN_LINK,
	BUILTIN_MOVER,
	N_BUILTINS
};

/* Steps run one after another, so they all share these. */
enum scratch { SCRATCH_VALUES, SCRATCH_INDICES = 2, SCRATCH_PRODUCTS = 4, N_SCRATCHES };

struct planner {
	struct job_spec *job;
	enum api api;
	const struct device_info *device;
	struct arena *arena;
	struct error *err;
	size_t kernel_room; /* in the job's arrays */
	size_t buffer_room;
	size_t scratches[N_SCRATCHES]; /* indices of buffers, plus 1 */
	struct bytes variants;         /* of struct variant, for the job's last kernels */
	struct bytes launches;         /* of struct step_spec, for the step at hand */
	size_t step_number;
	uint64_t n_extra_runs; /* that the job's broadcast matmuls are split into */
};

struct setting {
	const char *name;
	uint64_t value;
};

/* A built-in kernel as compiled with some defines. THREADS is always one of them. */
struct variant {
	enum builtin builtin;
	uint32_t threads;
	struct setting settings[16]; /* up to one without a name */
};

/* Returns its index among the job's kernels. Each variant is added once. */
size_t planner_add_kernel(struct planner *planner, const struct variant *variant);
/* Returns a buffer of at least `size` bytes. */
size_t planner_scratch(struct planner *planner, enum scratch scratch, uint64_t size);
void planner_add_step(struct planner *planner, struct step_spec step);

/* Blocks spill from x into y where the grid is narrow, so there may be a few more than asked. */
void planner_launch(struct planner *planner, const struct variant *variant, uint64_t n_blocks,
                    const struct argument *args, size_t n_args);
#define LAUNCH(planner, variant, n_blocks, ...)                                            \
	planner_launch(planner, variant, n_blocks, (const struct argument[]){__VA_ARGS__}, \
	               sizeof((const struct argument[]){__VA_ARGS__}) / sizeof(struct argument))

static inline struct argument buffer_argument(size_t buffer, uint64_t offset)
{
	return (struct argument){ARGUMENT_BUFFER, .buffer = buffer, .offset = offset};
}

static inline struct argument integer_argument(uint64_t value)
{
	return (struct argument){ARGUMENT_NUMBER,
	                         .number = {NUMBER_INTEGER, false, value, (double)value}};
}

static inline struct argument real_argument(double value)
{
	return (struct argument){ARGUMENT_NUMBER, .number = {NUMBER_REAL, .real = value}};
}

static inline struct argument null_argument(void)
{
	return (struct argument){.kind = ARGUMENT_NULL};
}

/* The middle axis of [outer, length, inner] is reduced. */
struct reduction {
	enum op op;
	enum dtype dtype;
	enum dtype result_dtype;
	uint64_t outer, length, inner;
	struct argument in;
	struct argument out;
};

bool plan_random(struct planner *planner, size_t buffer);
bool plan_reduction_op(struct planner *planner, const struct op_spec *op);
void plan_reduction(struct planner *planner, struct reduction reduction);
bool plan_matmul(struct planner *planner, const struct op_spec *op);
bool plan_compare(struct planner *planner, const struct op_spec *op);
bool plan_mipmap(struct planner *planner, const struct op_spec *op);
