/* What the plans of the built-ins share. */
#pragma once

#include "daemon/plan/planner.h"

enum builtin { BUILTIN_RANDOM, N_BUILTINS };

struct planner {
	struct job_spec *job;
	enum api api;
	const struct device_info *device;
	struct arena *arena;
	struct error *err;
	size_t kernel_room; /* in the job's arrays */
	size_t buffer_room;
	struct bytes launches; /* of struct step_spec, for the step at hand */
	size_t step_number;
};

struct setting {
	const char *name;
	uint64_t value;
};

/* A built-in kernel as compiled with some defines. THREADS is always one of them. */
struct variant {
	enum builtin builtin;
	uint32_t threads;
	struct setting settings[12]; /* up to one without a name */
};

void planner_launch(struct planner *planner, const struct variant *variant, const uint64_t grid[3],
                    const struct argument *args, size_t n_args);
#define LAUNCH(planner, variant, grid, ...)                                            \
	planner_launch(planner, variant, grid, (const struct argument[]){__VA_ARGS__}, \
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

bool plan_random(struct planner *planner, size_t buffer);
