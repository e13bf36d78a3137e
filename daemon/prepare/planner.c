#include "daemon/prepare/builtin.h"

static struct step_list take_launches(struct planner *planner)
{
	struct bytes *launches = &planner->launches;
	struct step_list list = {NULL, launches->size / sizeof(struct step_spec)};

	if (list.count)
		list.steps = arena_copy(planner->arena, launches->data, launches->size);
	bytes_free(launches);
	return list;
}

static bool plan_op(struct planner *planner, struct step_spec *step)
{
	static bool (*const plans[])(struct planner *, const struct op_spec *) = {
	        [FAMILY_REDUCTION] = plan_reduction_op,
	        [FAMILY_MATMUL] = plan_matmul,
	        [FAMILY_MIPMAP] = plan_mipmap,
	        [FAMILY_COMPARE] = plan_compare,
	};

	planner->step_number = step->number;
	bool ok = plans[op_family(step->op.op)](planner, &step->op);
	step->planned = take_launches(planner);
	if (!ok)
		job_locate_step(planner->job, step->number, "", planner->err);
	return ok;
}

static bool plan_steps(struct planner *planner, const struct step_list *list)
{
	for (struct step_spec *step = list->steps; step < list->steps + list->count; step++)
		if ((step->kind == STEP_OP && !plan_op(planner, step)) ||
		    (step->kind == STEP_LOOP && !plan_steps(planner, &step->loop.body)))
			return false;
	return true;
}

static bool has_readonly_buffer(const struct job_spec *job)
{
	for (size_t i = 0; i < job->n_buffers; i++)
		if (job->buffers[i].is_readonly)
			return true;
	return false;
}

/* The kernels that only make a job faster need NVRTC. PTX and cubins must run without it too. */
static bool may_speed_up(const struct job_spec *job, enum api api, const struct device_info *device)
{
	return api == API_CUDA && job->n_user_kernels && !device->lacks_compiler;
}

/* Whether it is one launch on kept buffers, with nothing to bring back. */
static bool may_be_chained(const struct job_spec *job)
{
	for (size_t i = 0; i < job->n_buffers; i++)
		if (!buffer_lies_in_kept(&job->buffers[i]) || job->buffers[i].output != OUTPUT_NONE)
			return false;
	return job->n_buffers && job->n_steps == 1 && job->steps.steps->kind == STEP_LAUNCH &&
	       job->guard != GUARD_ALL;
}

/* A job that runs once would gain less than the compile costs. */
static bool may_be_gathered(const struct job_spec *job)
{
	return job->is_prepared && !job->link_kernel && !job->times_kernels;
}

bool plan_builtins(struct job_spec *job, enum api api, const struct device_info *device,
                   struct arena *arena, struct error *err)
{
	struct planner planner = {job, api, device, arena, err, .step_number = job->n_steps};
	bool ok = true;

	if (job->times_kernels || (job->n_user_kernels && has_readonly_buffer(job)))
		job->differs_kernel = planner_add_kernel(
		        &planner, &(struct variant){BUILTIN_DIFFERS, .threads = DIFFERS_THREADS});
	if (may_speed_up(job, api, device) && may_be_chained(job))
		job->link_kernel = planner_add_kernel(
		        &planner, &(struct variant){BUILTIN_LINK,
		                                    LINK_THREADS,
		                                    {{"MAX_CHECKS", MAX_LINK_CHECKS},
		                                     {"ALIGNMENT", LINK_ALIGNMENT}}});
	if (may_speed_up(job, api, device) && may_be_gathered(job))
		job->mover_kernel = planner_add_kernel(
		        &planner, &(struct variant){BUILTIN_MOVER,
		                                    MOVER_THREADS,
		                                    {{"MAX_MOVES", MOVER_MOVES}}});
	for (size_t i = 0; ok && i < job->n_buffers; i++)
		if (job->buffers[i].source == SOURCE_RANDOM && !plan_random(&planner, i))
			ok = error_locate(err, "buffers.%s.random", job->buffers[i].name);
	job->setup = take_launches(&planner);
	ok = ok && plan_steps(&planner, &job->steps);
	bytes_free(&planner.variants);
	return ok;
}
