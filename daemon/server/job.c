#include "daemon/server/job.h"

#include <assert.h>
#include <inttypes.h>
#include <utlist.h>

#include "daemon/server/reply.h"
#include "daemon/server/server.h"
#include "daemon/server/station.h"

/* Above these, binding or printing takes long enough to hold up other clients. */
#define HEAVY_JOB_BYTES (256 * KIB)
#define HEAVY_OUTPUT_BYTES (8 * KIB)

static const unsigned job_next[JOB_N_STATES] = {
        [JOB_PLACING] = BIT(JOB_COMPILING) | BIT(JOB_ENDED),
        [JOB_COMPILING] = BIT(JOB_BINDING) | BIT(JOB_ENDED),
        [JOB_BINDING] = BIT(JOB_QUEUED) | BIT(JOB_ENDED),
        [JOB_QUEUED] = BIT(JOB_OFFERED) | BIT(JOB_ENDED),
        [JOB_OFFERED] = BIT(JOB_QUEUED) | BIT(JOB_ENDED),
};

void job_move(struct job *job, enum job_state state)
{
	assert(job_next[job->state] & BIT(state));
	job->state = state;
}

static void release_programs(struct job *job)
{
	for (size_t i = 0; i < job->n_programs; i++)
		program_release(&job->programs[i].hold);
}

static void job_end(struct job *job, const struct error *err)
{
	struct server *server = job->call->server;

	job_move(job, JOB_ENDED);
	DL_DELETE(server->jobs, job);
	if (job->device)
		job->device->n_jobs--;
	if (err)
		server->counters.failed[err->kind]++;
	else
		server->counters.succeeded++;
	bytes_free(&job->plan);
	server_note_progress(server);
}

/* Faults are reported late, so the step at fault is known only if the job has just one. */
static bool has_one_culprit(const struct step_list *list)
{
	return list->count == 1 &&
	       (list->steps->kind != STEP_LOOP || has_one_culprit(&list->steps->loop.body));
}

static void fail_with(struct job *job, const struct error *err, const char *log,
                      struct span printed)
{
	struct error located = *err;

	if (err->kind == ERR_FAULT && !*err->path && has_one_culprit(&job->spec->steps))
		job_locate_step(job->spec, job->spec->n_steps - 1, "", &located);
	job_end(job, err);
	reply_print_failure(job, &located, log, printed);
	release_programs(job);
	call_end_error(job->call);
}

void job_fail(struct job *job, const struct error *err)
{
	fail_with(job, err, "", (struct span){0});
}

static void fail_cancelled(struct job *job, const char *reason)
{
	struct error err;

	error_format(&err, ERR_CANCELLED, "%s", reason);
	job_fail(job, &err);
}

static void print_result(struct call *call)
{
	reply_print_result(call->params);
}

static void send_result(struct call *call)
{
	release_programs(call->params);
	call_end_result(call);
}

void job_finish(struct job *job, const struct outcome *outcome)
{
	struct arena *arena = &job->call->arena;
	bool heavy = outcome->outputs.size + outcome->printed.size > HEAVY_OUTPUT_BYTES;

	if (!outcome->succeeded) {
		struct error err = outcome->error;

		if (outcome->step < job->spec->n_steps)
			job_locate_step(job->spec, outcome->step, "", &err);
		fail_with(job, &err, "", outcome->printed);
		return;
	}
	job->outcome = outcome;
	if (heavy) {
		struct outcome *copy = arena_copy(arena, outcome, sizeof(*outcome));

		copy->printed.data =
		        arena_copy(arena, outcome->printed.data, outcome->printed.size);
		copy->outputs.data =
		        arena_copy(arena, outcome->outputs.data, outcome->outputs.size);
		job->outcome = copy;
	}
	job_end(job, NULL);
	call_work(job->call, heavy, print_result, send_result);
}

static const struct device_info *device_view(const struct job *job)
{
	return &job->device->views[job->api];
}

static void bind_plan(struct call *call)
{
	struct job *job = call->params;
	size_t n_kernels = job->spec->n_kernels;
	struct compiled_kernel *kernels =
	        ARENA_NEW(&call->arena, struct compiled_kernel, n_kernels);
	struct error err;

	for (size_t i = 0; i < n_kernels; i++) {
		const struct cached_program *program =
		        job->programs[job->kernels[i].program].hold.program;
		uint64_t entry = job->kernels[i].entry;

		kernels[i] = (struct compiled_kernel){{program->id, entry},
		                                      &program->program.entries[entry]};
	}
	if (!bind_job(job->spec, kernels, device_view(job), &job->plan, &err))
		job->bind_error = arena_copy(&call->arena, &err, sizeof(err));
}

static void on_bound(struct call *call)
{
	struct job *job = call->params;

	if (job->bind_error) {
		job_fail(job, job->bind_error);
	} else if (job->cancelled) {
		fail_cancelled(job, job->cancelled);
	} else {
		job->queued_at = monotonic_ns();
		station_enqueue(job);
	}
}

static void job_bind(struct job *job)
{
	job_move(job, JOB_BINDING);
	call_work(job->call, job->call->held_bytes - job->output_bytes > HEAVY_JOB_BYTES, bind_plan,
	          on_bound);
}

static void on_program_settled(struct program_hold *hold, const struct error *err, const char *log)
{
	struct job_program *program = CONTAINER_OF(hold, struct job_program, hold);
	struct job *job = program->job;

	if (err) {
		struct error located = *err;

		error_format_path(&located, "kernels.%s", program->request.kernel.name);
		fail_with(job, &located, log, (struct span){0});
	} else if (!--job->n_compiling) {
		job->compiled_at = monotonic_ns();
		job_bind(job);
	}
}

static struct plan_kernel add_to_program(struct job *job, const struct kernel_spec *kernel)
{
	size_t index = 0;

	while (index < job->n_programs &&
	       !compile_together(&job->programs[index].request.kernel, kernel))
		index++;

	struct compile_request *request = &job->programs[index].request;
	if (index == job->n_programs) {
		request->target = device_view(job)->target;
		request->kernel = *kernel;
		request->entries =
		        ARENA_NEW(&job->call->arena, const char *, job->spec->n_kernels - index);
		job->n_programs++;
	}
	size_t entry = 0;
	while (entry < request->n_entries && strcmp(request->entries[entry], kernel->entry) != 0)
		entry++;
	if (entry == request->n_entries)
		request->entries[request->n_entries++] = kernel->entry;
	return (struct plan_kernel){index, entry};
}

static void job_compile(struct job *job)
{
	struct call *call = job->call;
	const struct job_spec *spec = job->spec;

	job_move(job, JOB_COMPILING);
	job->placed_at = job->compiled_at = monotonic_ns();
	job->programs = ARENA_NEW(&call->arena, struct job_program, spec->n_kernels);
	job->kernels = ARENA_NEW(&call->arena, struct plan_kernel, spec->n_kernels);
	for (size_t i = 0; i < spec->n_kernels; i++)
		job->kernels[i] = add_to_program(job, &spec->kernels[i]);
	for (size_t i = 0; i < job->n_programs; i++) {
		struct job_program *program = &job->programs[i];

		program->job = job;
		program->hold.settled = on_program_settled;
		job->n_compiling += !programs_acquire(&call->server->programs, job->entry.uid,
		                                      &program->request, &program->hold);
	}
	if (!job->n_compiling)
		job_bind(job);
}

/* A job that CUDA can run need not wait to hear of Vulkan's devices. */
static bool can_be_placed(const struct job *job)
{
	struct server *server = job->call->server;
	const struct job_spec *spec = job->spec;

	if (!spec->device && spec->api != API_VULKAN) {
		if (!discovery_covers(&server->discovery, API_CUDA))
			return false;
		if (server->devices.list && server->devices.list->has_api[API_CUDA])
			return true;
	}
	return discovery_covers(&server->discovery, API_ANY);
}

static void job_place(struct job *job)
{
	struct server *server = job->call->server;
	struct error err;

	if (!can_be_placed(job))
		return;
	job->api = job->spec->api;
	job->device = devices_place(&server->devices, job->spec->device, &job->api, &err);
	if (!job->device) {
		discovery_retry(&server->discovery);
		job_fail(job, &err);
		return;
	}
	job->device->n_jobs++;
	if (bind_check_buffers(job->spec, device_view(job), &err))
		job_compile(job);
	else
		job_fail(job, &err);
}

void jobs_retry_placement(struct server *server)
{
	struct job *job;
	struct job *next;

	DL_FOREACH_SAFE (server->jobs, job, next)
		if (job->state == JOB_PLACING)
			job_place(job);
}

static bool measure_outputs(struct job *job, struct error *err)
{
	uint64_t limit = job->call->server->options->limits.inline_output_bytes;

	for (size_t i = 0; i < job->spec->n_buffers; i++) {
		const struct buffer_spec *buffer = &job->spec->buffers[i];

		if (buffer->output == OUTPUT_NONE)
			continue;
		job->output_bytes += buffer->size;
		if (job->output_bytes > limit) {
			error_format(err, ERR_LIMIT,
			             "a reply holds at most %" PRIu64
			             " bytes of output (the limit `inline_output_bytes`)",
			             limit);
			return error_locate(err, "buffers.%s.output", buffer->name);
		}
	}
	call_hold_bytes(job->call, job->output_bytes);
	return true;
}

void job_start(struct call *call)
{
	struct server *server = call->server;
	struct job *job = ARENA_NEW(&call->arena, struct job, 1);
	struct error err;

	job->id = ++server->counters.submitted;
	job->call = call;
	job->spec = call->params;
	job->entry.uid = call->connection->uid;
	job->received_at = monotonic_ns();
	call->params = job;
	DL_APPEND(server->jobs, job);

	if (server->state != SERVER_SERVING) {
		error_format(&err, ERR_BUSY, "the daemon is shutting down");
		job_fail(job, &err);
	} else if (!measure_outputs(job, &err)) {
		job_fail(job, &err);
	} else {
		job_place(job);
	}
}

void job_cancel(struct job *job, const char *reason)
{
	if (job->cancelled)
		return;
	job->cancelled = reason;
	if (job->state == JOB_BINDING)
		return;
	if ((job->state != JOB_QUEUED && job->state != JOB_OFFERED) || station_recall(job))
		fail_cancelled(job, reason);
}

/* Newest first, so that a runner does not start one job while the one before it is cancelled. */
void jobs_cancel_all(struct server *server, const struct connection *connection, const char *reason)
{
	struct job *job = server->jobs ? server->jobs->prev : NULL;

	while (job) {
		struct job *older = job == server->jobs ? NULL : job->prev;

		if (!connection || job->call->connection == connection)
			job_cancel(job, reason);
		job = older;
	}
}

bool job_is_visible(const struct job *job, uid_t viewer)
{
	return viewer == 0 || viewer == job->entry.uid;
}
