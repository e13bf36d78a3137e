/* CUDA compiles without a GPU, so signatures and argument checks are tested on every machine. */
#include <stdlib.h>

#include "daemon/compiler/compilation.h"
#include "daemon/prepare/bind.h"
#include "daemon/prepare/planner.h"
#include "protocol/rpc_error.h"
#include "tests/cases.h"
#include "tests/replay/replay.h"

static const struct device_info *const h100 = &model_devices[API_CUDA];

static cJSON *compile_and_bind(const struct job_spec *job, struct compilation *compilations,
                               struct arena *arena)
{
	struct compiled_kernel *kernels = ARENA_NEW(arena, struct compiled_kernel, job->n_kernels);
	struct bytes plan = {0};
	struct error err;

	for (size_t i = 0; i < job->n_kernels; i++) {
		struct compilation *compilation = &compilations[i];
		struct kernel_spec *kernel = &job->kernels[i];

		compilation->request = (struct compile_request){h100->target, *kernel,
		                                                &kernel->entry, .n_entries = 1};
		compile_request_add_variables(&compilation->request, kernel, arena);
		if (!compilation_run(compilation)) {
			error_format_path(&compilation->err, "kernels.%s", kernel->name);
			cJSON *reply = rpc_error_reply(&compilation->err);
			cJSON_AddStringToObject(json_get(json_get(reply, "error"), "data"), "log",
			                        compilation->program.log);
			return reply;
		}
		kernels[i].program = &compilation->program;
	}
	bool ok = bind_job(job, NULL, kernels, h100, &plan, &err);
	bytes_free(&plan);
	return ok ? NULL : rpc_error_reply(&err);
}

cJSON *check_offline(const cJSON *json, const char *scratch)
{
	struct arena arena = {0};
	struct job_spec job;
	struct error err;
	cJSON *reply;

	if (job_parse(json, &(struct job_rules){.limits = &default_limits}, &arena, &job, &err) &&
	    job_settle(&job, &arena, &err) && bind_check_buffers(&job, h100, &err) &&
	    plan_builtins(&job, API_CUDA, h100, &arena, &err)) {
		struct compilation *compilations =
		        ARENA_NEW(&arena, struct compilation, job.n_kernels);

		for (size_t i = 0; i < job.n_kernels; i++)
			compilations[i].folder = scratch;
		reply = compile_and_bind(&job, compilations, &arena);
		for (size_t i = 0; i < job.n_kernels; i++)
			compilation_free(&compilations[i]);
	} else {
		reply = rpc_error_reply(&err);
	}
	arena_free(&arena);
	return reply;
}
