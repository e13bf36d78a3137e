/* The job that stands for a launch on the caller's arrays. Does no I/O. */
#pragma once

#include "client/lib/arguments.h"

/* What the caller asks for. */
struct launch_call {
	const struct gpud_launch *launch;
	const struct gpud_arg *args;
	size_t n_args;
};

static inline bool arg_is_sent(const struct gpud_arg *arg)
{
	return arg->kind == ARG_IN || arg->kind == ARG_INOUT;
}

static inline bool arg_is_fetched(const struct gpud_arg *arg)
{
	return arg->kind == ARG_OUT || arg->kind == ARG_INOUT;
}

/* The functions below take only calls that have passed this. */
bool launch_check(const struct launch_call *call, struct error *err);

/* The kernel's keys, for the caller to delete. */
cJSON *launch_describe_code(const struct gpud_launch *launch, struct error *err);
/* The job's arguments: the call's own, the sides of its size, and its code. */
struct gpud_arg *launch_list_arguments(const struct launch_call *call, struct gpud_code *code,
                                       struct arena *arena, size_t *count);
/* Appends what tells this call's job from another's of the same code. */
void launch_identify(struct bytes *out, const struct launch_call *call);
/* The caller deletes the job. */
cJSON *launch_describe_job(const struct launch_call *call, struct error *err);
