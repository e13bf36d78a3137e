#include "daemon/server/job.h"

#include <assert.h>
#include <inttypes.h>
#include <utlist.h>

#include "daemon/plan/planner.h"
#include "daemon/server/job_data.h"
#include "daemon/server/reply.h"
#include "daemon/server/server.h"
#include "daemon/server/station.h"

/* Above these, binding or printing takes long enough to hold up other clients. */
#define HEAVY_JOB_BYTES (256 * KIB)
#define HEAVY_OUTPUT_BYTES (8 * KIB)

static const unsigned job_next[JOB_N_STATES] = {
        [JOB_WAITING] = BIT(JOB_PLACING) | BIT(JOB_ENDED),
        [JOB_PLACING] = BIT(JOB_COMPILING) | BIT(JOB_ENDED),
        [JOB_COMPILING] = BIT(JOB_BINDING) | BIT(JOB_ENDED),
        [JOB_BINDING] = BIT(JOB_QUEUED) | BIT(JOB_ENDED),
        [JOB_QUEUED] = BIT(JOB_OFFERED) | BIT(JOB_ENDED),
        [JOB_OFFERED] = BIT(JOB_QUEUED) | BIT(JOB_STOPPING) | BIT(JOB_ENDED),
        [JOB_STOPPING] = BIT(JOB_ENDED),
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

static void fail_with(struct job *job, const struct error *err, const char *log)
{
	struct error located = *err;

	if (err->kind == ERR_FAULT && !*err->path && has_one_culprit(&job->spec.steps))
		job_locate_step(&job->spec, job->spec.n_steps - 1, "", &located);
	job_data_spoil(job);
	job_end(job, err);
	reply_print_failure(job, &located, log);
	release_programs(job);
	call_end_error(job->call);
}

void job_fail(struct job *job, const struct error *err)
{
	fail_with(job, err, "");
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

void job_finish(struct job *job, struct runner *runner, const struct outcome *outcome)
{
	struct arena *arena = &job->call->arena;
	bool heavy = outcome->outputs.size + outcome->printed.size > HEAVY_OUTPUT_BYTES;

	if (!outcome->succeeded) {
		struct error err = outcome->error;

		job->has_launched = outcome->has_launched;
		if (outcome->buffer < job->spec.n_buffers)
			error_format_path(&err, "buffers.%s",
			                  job->spec.buffers[outcome->buffer].name);
		job_locate_step(&job->spec, outcome->step, "", &err);
		job->outcome = outcome;
		fail_with(job, &err, "");
		return;
	}
	job_data_commit(job, runner);
	job->outcome = outcome;
	if (heavy) {
		struct outcome *copy = arena_copy(arena, outcome, sizeof(*outcome));

		copy->times.data = arena_copy(arena, outcome->times.data, outcome->times.size);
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
	size_t n_kernels = job->spec.n_kernels;
	struct compiled_kernel *kernels =
	        ARENA_NEW(&call->arena, struct compiled_kernel, n_kernels);
	struct error err;

	for (size_t i = 0; i < n_kernels; i++) {
		const struct cached_program *program =
		        job->programs[job->kernels[i].program].hold.program;
		uint64_t entry = job->kernels[i].entry;

		kernels[i] = (struct compiled_kernel){{program->id, entry}, &program->program};
	}
	if (!bind_job(&job->spec, kernels, device_view(job), &job->plan, &err))
		job->failure = arena_copy(&call->arena, &err, sizeof(err));
}

static void on_bound(struct call *call)
{
	struct job *job = call->params;

	if (job->failure) {
		job_fail(job, job->failure);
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
		fail_with(job, &located, log);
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
		        ARENA_NEW(&job->call->arena, const char *, job->spec.n_kernels - index);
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
	const struct job_spec *spec = &job->spec;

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
	const struct job_spec *spec = &job->spec;

	if (!spec->device && spec->api != API_VULKAN) {
		if (!discovery_covers(&server->discovery, API_CUDA))
			return false;
		if (server->devices.list && server->devices.list->has_api[API_CUDA])
			return true;
	}
	return discovery_covers(&server->discovery, API_ANY);
}

static struct device *choose_device(struct job *job, struct error *err)
{
	if (job->home && !job->spec.device)
		return job->home;

	struct device *device =
	        devices_place(&job->call->server->devices, job->spec.device, &job->api, err);
	if (!device || !job->home || device == job->home)
		return device;
	error_format(err, ERR_INVALID, "the job's kept buffers lie on %s", job->home->uuid);
	error_format_path(err, "device");
	return NULL;
}

static void job_place(struct job *job)
{
	struct server *server = job->call->server;
	struct error err;

	if (!can_be_placed(job))
		return;
	job->device = choose_device(job, &err);
	if (!job->device) {
		discovery_retry(&server->discovery);
		job_fail(job, &err);
		return;
	}
	job->device->n_jobs++;
	if (bind_check_buffers(&job->spec, device_view(job), &err) &&
	    plan_builtins(&job->spec, job->api, device_view(job), &job->call->arena, &err))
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

	for (size_t i = 0; i < job->spec.n_buffers; i++) {
		const struct buffer_spec *buffer = &job->spec.buffers[i];

		if (!output_is_inline(buffer->output))
			continue;
		job->output_bytes += buffer->size;
		if (job->output_bytes > limit) {
			error_format(err, ERR_LIMIT,
			             "a reply holds at most %" PRIu64
			             " bytes of output (the limit `inline_output_bytes`); use a "
			             "file or a region",
			             limit);
			return error_locate(err, "buffers.%s.output", buffer->name);
		}
	}
	call_hold_bytes(job->call, job->output_bytes);
	return true;
}

static void on_turn(struct call *call)
{
	struct job *job = call->params;
	struct error err;

	if (job->cancelled) {
		fail_cancelled(job, job->cancelled);
	} else if (job->failure) {
		job_fail(job, job->failure);
	} else if (!job_data_resolve(job, &err) || !measure_outputs(job, &err)) {
		job_fail(job, &err);
	} else {
		job_move(job, JOB_PLACING);
		job_place(job);
	}
}

/* A job that does not parse still takes its turn, so that those behind it hear of the failure. */
void *job_read(struct call *call, const struct reader *in)
{
	struct job *job = ARENA_NEW(in->arena, struct job, 1);

	job_data_claim(call, in->root);
	job->is_parsed =
	        job_parse(in->root, &call->server->options->limits, in->arena, &job->spec, in->err);
	if (!job->is_parsed)
		job->failure = arena_copy(in->arena, in->err, sizeof(*in->err));
	return job;
}

void job_start(struct call *call)
{
	struct server *server = call->server;
	struct job *job = call->params;
	struct error err;

	job->id = ++server->counters.submitted;
	job->call = call;
	job->api = job->spec.api;
	job->entry.uid = call->connection->user->uid;
	job->received_at = monotonic_ns();
	DL_APPEND(server->jobs, job);
	if (server->state != SERVER_SERVING) {
		error_format(&err, ERR_BUSY, "the daemon is shutting down");
		job->failure = arena_copy(&call->arena, &err, sizeof(err));
	}
	if (!call_await_turn(call, on_turn, &err)) {
		call_cast_doubt(call);
		job_fail(job, &err);
	}
}

void job_cancel(struct job *job, const char *reason)
{
	struct error err;

	if (job->cancelled)
		return;
	job->cancelled = reason;
	job->cancelled_at = job->call->connection->n_taken;
	switch (job->state) {
	case JOB_WAITING:
		error_format(&err, ERR_CANCELLED, "%s", reason);
		call_begin_error(job->call, &err);
		call_answer_early(job->call);
		break;
	case JOB_QUEUED:
	case JOB_OFFERED:
		if (station_recall(job))
			fail_cancelled(job, reason);
		break;
	case JOB_PLACING:
	case JOB_COMPILING:
		fail_cancelled(job, reason);
		break;
	default: /* a thread or a dying runner has it, and it ends when they are done */
		break;
	}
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

bool job_is_visible(const struct job *job, const struct connection *viewer)
{
	bool is_answered = job->state == JOB_WAITING && job->cancelled;

	return !is_answered && (viewer->user->uid == 0 || viewer->user->uid == job->entry.uid);
}
