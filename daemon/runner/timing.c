#include "daemon/runner/timing.h"

#include <stdlib.h>

#include "daemon/runner/differs.h"
#include "daemon/runner/textures.h"

/* Several times the largest L2 cache there is. */
#define FLUSH_BYTES (256 * MIB)

enum { RUNS_AT_ONCE = N_MARKS / 2 };

struct snapshot {
	struct slice live;
	struct block *saved;
	bool is_variable;
	bool is_restored;
};

struct stopwatch {
	struct job *job;
	struct context *context;
	const struct plan_command *command;
	run_body_fn *run_body;
	struct bytes snapshots;
	struct block *flush;
	struct block *flag; /* scratch, for mending */
	uint64_t *times;
	struct error *err;
};

static struct snapshot *snapshots_of(const struct stopwatch *watch, size_t *count)
{
	*count = watch->snapshots.size / sizeof(struct snapshot);
	return (struct snapshot *)watch->snapshots.data;
}

static struct block *take_block(const struct stopwatch *watch, uint64_t size)
{
	return pool_take(&watch->job->executor->pool, size, BLOCK_PLAIN, true, watch->err);
}

static bool save(struct stopwatch *watch, struct slice live, bool is_variable)
{
	size_t count;
	const struct snapshot *known = snapshots_of(watch, &count);

	for (size_t i = 0; i < count; i++)
		if (known[i].live.memory == live.memory && known[i].live.offset == live.offset &&
		    known[i].live.size == live.size)
			return true;
	if (!live.size)
		return true;

	struct snapshot snapshot = {live, take_block(watch, live.size), is_variable,
	                            .is_restored = is_variable};
	if (!snapshot.saved)
		return error_prefix(watch->err, "timing needs a copy of what the step writes: ");
	bytes_append(&watch->snapshots, &snapshot, sizeof(snapshot));
	return watch->context->backend->copy(watch->context, snapshot.saved->slice, live,
	                                     watch->err);
}

static bool save_variables(struct stopwatch *watch, const struct loaded_program *loaded)
{
	const struct program *program = &loaded->program;

	for (size_t i = 0; i < program->n_variables; i++)
		if (loaded->is_saved[i] &&
		    !save(watch, loaded_variable(watch->context, loaded, i), true))
			return false;
	return true;
}

static bool save_buffers(struct stopwatch *watch, const struct plan_command *command)
{
	const struct job *job = watch->job;
	const struct plan_binding *bindings = job->plan->bindings + command->first_binding;

	for (size_t i = 0; i < command->n_bindings; i++)
		if (bindings[i].buffer != NO_BUFFER &&
		    !job->plan->buffers[bindings[i].buffer].is_readonly &&
		    !save(watch, job->buffers[bindings[i].buffer].slice, false))
			return false;
	return true;
}

/* Another of the user's launches may have left the address of its buffer in a variable, or in a
 * table of pointers. That is too rare to refuse a job for, if there is no room for the copy. */
static bool save_reachable(struct stopwatch *watch)
{
	const struct plan *plan = watch->job->plan;

	for (size_t i = 0; i < plan->n_commands; i++)
		if (plan->commands[i].kind == COMMAND_LAUNCH &&
		    plan->commands[i].launch.kernel < plan->n_user_kernels &&
		    !save_buffers(watch, &plan->commands[i]) &&
		    watch->err->kind != ERR_OUT_OF_MEMORY)
			return false;
	return true;
}

static bool save_state(struct stopwatch *watch)
{
	const struct job *job = watch->job;
	const struct plan_command *command = watch->command;

	for (size_t i = 1; i <= command->length; i++)
		if (command[i].kind == COMMAND_LAUNCH &&
		    !save_variables(watch, job->kernels[command[i].launch.kernel]))
			return false;
	return save_buffers(watch, command) && save_reachable(watch);
}

/* The next run pays for the writes that are left in the cache. A plain copy leaves more of them
 * than the step's own last run would, so buffers are read back, and mended where they differ. */
static bool restore(const struct stopwatch *watch, const struct snapshot *snapshot)
{
	struct context *context = watch->context;

	textures_outdate(watch->job, snapshot->live);
	return snapshot->is_variable
	               ? context->backend->copy(context, snapshot->live, snapshot->saved->slice,
	                                        watch->err)
	               : slice_mend(watch->job, snapshot->live, snapshot->saved->slice,
	                            watch->flag->slice, watch->err);
}

static bool prepare_run(const struct stopwatch *watch)
{
	struct context *context = watch->context;
	size_t count;
	const struct snapshot *snapshots = snapshots_of(watch, &count);

	if (!textures_store(watch->job, watch->err))
		return false;
	for (size_t i = 0; i < count; i++)
		if (snapshots[i].is_restored && !restore(watch, &snapshots[i]))
			return false;
	for (size_t i = 1; i <= watch->command->length; i++)
		if (!watch->command[i].length &&
		    !textures_before(watch->job, &watch->command[i], watch->err))
			return false;
	return !watch->flush || context->backend->fill(context, watch->flush->slice, 0, watch->err);
}

static bool run_body(const struct stopwatch *watch)
{
	return watch->run_body(watch->job, watch->command, watch->err);
}

/* They are enqueued together, so that the device does not wait for us between two marks. */
static bool time_runs(const struct stopwatch *watch, uint64_t *times, unsigned count)
{
	struct context *context = watch->context;
	const struct backend *backend = context->backend;
	bool ok = true;

	for (unsigned i = 0; ok && i < count; i++)
		ok = prepare_run(watch) && backend->mark(context, 2 * i, watch->err) &&
		     run_body(watch) && backend->mark(context, 2 * i + 1, watch->err);
	ok = ok && backend->finish(context, watch->err);
	for (unsigned i = 0; ok && i < count; i++)
		ok = backend->elapsed_ns(context, 2 * i, &times[i], watch->err);
	return ok;
}

/* Buffers are restored only once they are seen to change. Declarations cannot tell, as const can
 * be cast away, and restoring an input would leave the cache full of writes for the step to pay. */
static bool find_changes(const struct stopwatch *watch, bool *found)
{
	size_t count;
	struct snapshot *snapshots = snapshots_of(watch, &count);

	*found = false;
	if (!textures_store(watch->job, watch->err))
		return false;
	for (size_t i = 0; i < count; i++) {
		if (snapshots[i].is_restored)
			continue;
		if (!slices_differ(watch->job, snapshots[i].live, snapshots[i].saved->slice,
		                   &snapshots[i].is_restored, watch->err))
			return false;
		*found |= snapshots[i].is_restored;
	}
	return true;
}

static bool run_all(const struct stopwatch *watch)
{
	const struct timing *timing = &watch->command->time.timing;
	bool ok = true;

	for (uint32_t i = 0; ok && i < timing->warmup; i++)
		ok = prepare_run(watch) && run_body(watch);
	for (uint32_t done = 0; ok && done < timing->runs; done += RUNS_AT_ONCE)
		ok = time_runs(watch, watch->times + done, MIN(RUNS_AT_ONCE, timing->runs - done));
	return ok;
}

static bool measure(struct stopwatch *watch)
{
	const struct plan_timing *time = &watch->command->time;
	uint64_t flush_bytes = MIN(FLUSH_BYTES, watch->context->info.max_buffer_bytes);

	if (time->timing.is_cold) {
		watch->flush = take_block(watch, flush_bytes - flush_bytes % sizeof(uint32_t));
		if (!watch->flush)
			return false;
	}
	if (!time->restores)
		return run_all(watch);

	bool changed;
	watch->flag = take_block(watch, sizeof(uint32_t));
	bool ok = watch->flag && textures_store(watch->job, watch->err) && save_state(watch) &&
	          run_body(watch) && find_changes(watch, &changed);
	if (!ok)
		return false;
	/* The job shows what the first run printed, and any later one only if it fails. */
	job_take_printed(watch->job, true);
	do
		ok = ok && run_all(watch) && find_changes(watch, &changed);
	while (ok && changed);
	if (ok)
		job_take_printed(watch->job, false);
	return ok;
}

static int ascending(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* A step in a loop is timed in every round, and its last round counts. */
static void report(const struct stopwatch *watch)
{
	struct bytes *reported = &watch->job->times;
	uint32_t runs = watch->command->time.timing.runs;
	uint64_t *times = watch->times;

	qsort(times, runs, sizeof(*times), ascending);
	struct step_time time = {watch->command->step, times[0],
	                         (times[(runs - 1) / 2] + times[runs / 2]) / 2, times[runs - 1]};
	while (reported->size &&
	       ((struct step_time *)(reported->data + reported->size))[-1].step >= time.step)
		reported->size -= sizeof(time);
	bytes_append(reported, &time, sizeof(time));
}

bool timing_run(struct job *job, const struct plan_command *command, run_body_fn *body,
                struct error *err)
{
	struct stopwatch watch = {job, job->executor->context, command, body, .err = err};
	struct pool *pool = &job->executor->pool;
	size_t count;

	watch.times = allocate(command->time.timing.runs * sizeof(*watch.times));
	bool ok = measure(&watch);
	if (ok)
		report(&watch);

	const struct snapshot *snapshots = snapshots_of(&watch, &count);
	for (size_t i = 0; i < count; i++)
		pool_give(pool, snapshots[i].saved);
	pool_give(pool, watch.flush);
	pool_give(pool, watch.flag);
	bytes_free(&watch.snapshots);
	free(watch.times);
	return ok;
}
