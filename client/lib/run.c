/* Kernels on the caller's arrays: each launch becomes a job. */
#include "client/lib/job.h"
#include "client/lib/job_text.h"
#include "client/lib/kernels.h"
#include "client/lib/launch.h"
#include "client/lib/probe.h"

struct gpud_arg gpud_in(enum gpud_dtype dtype, const void *array, size_t count)
{
	return (struct gpud_arg){ARG_IN, dtype, count, .value.array = (void *)array};
}

struct gpud_arg gpud_out(enum gpud_dtype dtype, void *array, size_t count)
{
	return (struct gpud_arg){ARG_OUT, dtype, count, .value.array = array};
}

struct gpud_arg gpud_inout(enum gpud_dtype dtype, void *array, size_t count)
{
	return (struct gpud_arg){ARG_INOUT, dtype, count, .value.array = array};
}

struct gpud_arg gpud_json(const char *json)
{
	return (struct gpud_arg){ARG_JSON, .value.json = json};
}

static bool describe(struct gpud *gpud, struct gpud_job *job, const struct launch_call *call,
                     const struct gpud_code *code, struct error *err)
{
	struct bytes key = {0};

	bytes_append(&key, &(char){ENTRY_LAUNCH}, 1);
	bytes_append(&key, &code->number, sizeof(code->number));
	launch_identify(&key, call);
	job->description = job_find_description(gpud, bytes_span(&key));
	if (!job->description && (job->file.json = launch_describe_job(call, err)))
		job_share_description(gpud, job, bytes_span(&key), true);
	bytes_free(&key);
	return job->description;
}

static struct gpud_job *create(struct gpud *gpud, const struct launch_call *call,
                               struct gpud_code *code)
{
	struct gpud_job *job = job_create();
	size_t n_args;
	const struct gpud_arg *args = launch_list_arguments(call, code, &job->file.arena, &n_args);
	struct error err;

	if (!arguments_copy(&job->arguments, args, n_args, &job->file.arena, &err) ||
	    !probe_arrays(call, &err) || !describe(gpud, job, call, code, &err))
		job_note_failure(job, &err);
	return job;
}

/* With no `code`, it is found by the launch's texts. */
static struct gpud_job *start(struct gpud *gpud, struct gpud_code *code, struct launch_call call)
{
	struct gpud_job *job;
	struct error err;

	if (((call.launch && call.launch->source) ||
	     error_set(&err, ERR_INVALID, "a launch needs `source`")) &&
	    launch_check(&call, &err) &&
	    (code = code ? code_hold(code) : kernels_get_code(gpud, call.launch, &err))) {
		job = create(gpud, &call, code);
		gpud_code_free(code);
	} else {
		job = job_create();
		job_note_failure(job, &err);
	}
	job->is_unordered = job->is_acknowledged = true;
	job_start(gpud, job);
	return job;
}

static void deliver(struct gpud_job *job)
{
	connection_deliver(&job->gpud->connection, job->reply, (struct span){0});
	job->reply = NULL;
}

/* The job stays behind, and its reply can be taken as any other. */
static uint64_t send_off(struct gpud_job *job)
{
	struct connection *connection = &job->gpud->connection;

	connection_lock(connection);
	/* Another thread may have taken it further. */
	while (job->state != JOB_SENT && job->state != JOB_DONE)
		job_drive(job, job->state < JOB_SENT ? JOB_SENT : JOB_DONE, NO_DEADLINE);

	uint64_t id = job->request ?: ++connection->client.last_id;
	if (job->state == JOB_SENT) {
		connection_promise(connection, id);
		job->on_done = deliver;
	} else {
		job->reply->id = id;
		deliver(job);
		job_destroy(job);
	}
	connection_unlock(connection);
	return id;
}

uint64_t gpud_send_run(struct gpud *gpud, const struct gpud_launch *launch,
                       const struct gpud_arg *args, size_t n_args)
{
	return send_off(start(gpud, NULL, (struct launch_call){launch, args, n_args}));
}

struct gpud_reply *gpud_run(struct gpud *gpud, const struct gpud_launch *launch,
                            const struct gpud_arg *args, size_t n_args)
{
	return gpud_wait(gpud, gpud_send_run(gpud, launch, args, n_args));
}

uint64_t gpud_send_prepared(struct gpud_kernel *kernel, const size_t *size,
                            const struct gpud_arg *args, size_t n_args)
{
	struct gpud_launch launch = kernel->launch;

	for (size_t i = 0; size && i < MIN(MAX(launch.dimensions, 1), ARRAY_LENGTH(launch.size));
	     i++)
		launch.size[i] = size[i];
	return send_off(
	        start(kernel->gpud, kernel->code, (struct launch_call){&launch, args, n_args}));
}

struct gpud_reply *gpud_run_prepared(struct gpud_kernel *kernel, const size_t *size,
                                     const struct gpud_arg *args, size_t n_args)
{
	return gpud_wait(kernel->gpud, gpud_send_prepared(kernel, size, args, n_args));
}
