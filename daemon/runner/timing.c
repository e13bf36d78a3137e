#include "daemon/runner/timing.h"

#include <stdlib.h>

/* Several times the largest L2 cache there is. */
#define FLUSH_BYTES (256 * MIB)

enum { RUNS_AT_ONCE = N_MARKS / 2 };

struct snapshot {
	struct slice live;
	struct slice saved;
};

struct stopwatch {
	struct executor *executor;
	struct context *context;
	const struct plan_command *command;
	struct bytes snapshots;
	struct memory *flush;
	uint64_t *times;
	struct error *err;
};

static struct snapshot *snapshots_of(const struct stopwatch *watch, size_t *count)
{
	*count = watch->snapshots.size / sizeof(struct snapshot);
	return (struct snapshot *)watch->snapshots.data;
}

static bool save(struct stopwatch *watch, struct slice live)
{
	size_t count;
	const struct snapshot *known = snapshots_of(watch, &count);

	for (size_t i = 0; i < count; i++)
		if (known[i].live.memory == live.memory && known[i].live.offset == live.offset)
			return true;
	if (!live.size)
		return true;

	struct snapshot snapshot = {
	        live,
	        {pool_take(&watch->executor->buffers.pool, live.size, watch->err), 0, live.size}};
	if (!snapshot.saved.memory)
		return error_prefix(watch->err, "timing needs a copy of what the step writes: ");
	bytes_append(&watch->snapshots, &snapshot, sizeof(snapshot));
	return watch->context->backend->copy(watch->context, snapshot.saved, live, watch->err);
}

static bool save_variables(struct stopwatch *watch, const struct resident *resident)
{
	const struct program *program = &resident->program;

	for (size_t i = 0; i < program->n_variables; i++)
		if (program->variables[i].is_writable &&
		    !save(watch, resident_variable(watch->context, resident, i)))
			return false;
	return true;
}

static bool save_state(struct stopwatch *watch)
{
	const struct executor *executor = watch->executor;
	const struct plan_command *command = watch->command;
	const struct plan_binding *bindings = executor->plan->bindings + command->first_binding;

	for (size_t i = 0; i < command->n_bindings; i++)
		if (bindings[i].buffer != NO_BUFFER && bindings[i].is_written &&
		    !save(watch, executor->buffers.slices[bindings[i].buffer]))
			return false;
	for (size_t i = 1; i <= command->length; i++)
		if (command[i].kind == COMMAND_LAUNCH &&
		    !save_variables(watch, executor->kernels[command[i].launch.kernel]))
			return false;
	return true;
}

static bool prepare_run(const struct stopwatch *watch)
{
	struct context *context = watch->context;
	size_t count;
	const struct snapshot *snapshots = snapshots_of(watch, &count);

	for (size_t i = 0; i < count; i++)
		if (!context->backend->copy(context, snapshots[i].live, snapshots[i].saved,
		                            watch->err))
			return false;
	return !watch->flush ||
	       context->backend->fill(context, (struct slice){watch->flush, 0, watch->flush->size},
	                              0, watch->err);
}

static bool run_body(const struct stopwatch *watch)
{
	return executor_run_commands(watch->executor, watch->command + 1, watch->command->length,
	                             watch->err);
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

static bool measure(struct stopwatch *watch)
{
	const struct plan_timing *time = &watch->command->time;
	uint64_t flush_bytes = MIN(FLUSH_BYTES, watch->context->info.max_buffer_bytes);

	if (time->timing.is_cold) {
		watch->flush = pool_take(&watch->executor->buffers.pool, flush_bytes, watch->err);
		if (!watch->flush)
			return false;
	}
	bool ok = !time->restores || save_state(watch);
	for (uint32_t i = 0; ok && i < time->timing.warmup; i++)
		ok = prepare_run(watch) && run_body(watch);
	for (uint32_t done = 0; ok && done < time->timing.runs; done += RUNS_AT_ONCE)
		ok = time_runs(watch, watch->times + done,
		               MIN(RUNS_AT_ONCE, time->timing.runs - done));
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
	struct bytes *reported = &watch->executor->times;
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

bool timing_run(struct executor *executor, const struct plan_command *command, struct error *err)
{
	struct stopwatch watch = {executor, executor->context, command, .err = err};
	struct pool *pool = &executor->buffers.pool;
	size_t count;

	watch.times = allocate(command->time.timing.runs * sizeof(*watch.times));
	bool ok = measure(&watch);
	if (ok)
		report(&watch);

	const struct snapshot *snapshots = snapshots_of(&watch, &count);
	for (size_t i = 0; i < count; i++)
		pool_give(pool, snapshots[i].saved.memory);
	pool_give(pool, watch.flush);
	bytes_free(&watch.snapshots);
	free(watch.times);
	return ok;
}
