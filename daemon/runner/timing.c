#include "daemon/runner/timing.h"

#include <stdlib.h>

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
	struct executor *executor;
	struct context *context;
	const struct plan_command *command;
	struct bytes snapshots;
	struct block *flush;
	struct block *flag; /* for the kernel that compares */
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
	return pool_take(&watch->executor->buffers.pool, size, BLOCK_PLAIN, watch->err);
}

static bool save(struct stopwatch *watch, struct slice live, bool is_variable)
{
	size_t count;
	const struct snapshot *known = snapshots_of(watch, &count);

	for (size_t i = 0; i < count; i++)
		if (known[i].live.memory == live.memory && known[i].live.offset == live.offset)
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

static bool save_variables(struct stopwatch *watch, const struct resident *resident)
{
	const struct program *program = &resident->program;

	for (size_t i = 0; i < program->n_variables; i++)
		if (resident->is_saved[i] &&
		    !save(watch, resident_variable(watch->context, resident, i), true))
			return false;
	return true;
}

static bool save_buffers(struct stopwatch *watch, const struct plan_command *command)
{
	const struct executor *executor = watch->executor;
	const struct plan_binding *bindings = executor->plan->bindings + command->first_binding;

	for (size_t i = 0; i < command->n_bindings; i++)
		if (bindings[i].buffer != NO_BUFFER &&
		    !save(watch, executor->buffers.slices[bindings[i].buffer], false))
			return false;
	return true;
}

/* Another of the user's launches may have left the address of its buffer in a variable, or in a
 * table of pointers. That is too rare to refuse a job for, if there is no room for the copy. */
static bool save_reachable(struct stopwatch *watch)
{
	const struct plan *plan = watch->executor->plan;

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
	const struct executor *executor = watch->executor;
	const struct plan_command *command = watch->command;

	for (size_t i = 1; i <= command->length; i++)
		if (command[i].kind == COMMAND_LAUNCH &&
		    !save_variables(watch, executor->kernels[command[i].launch.kernel]))
			return false;
	return save_buffers(watch, command) && save_reachable(watch);
}

static bool launch_differs(const struct stopwatch *watch, const struct snapshot *snapshot,
                           bool mends)
{
	enum { N_BLOCKS = 4096, LIVE = 1, N_POINTERS = 3 };
	uint32_t n_blocks = MIN(howmany(snapshot->live.size, 4 * DIFFERS_THREADS), N_BLOCKS);
	struct plan_binding bindings[N_POINTERS];

	for (uint32_t i = 0; i < N_POINTERS; i++)
		bindings[i] = (struct plan_binding){i, .address = i * sizeof(uint64_t)};
	bindings[LIVE].is_written = mends;
	struct launch launch = {
	        .module = watch->executor->kernels[watch->command->time.differs_kernel]->module,
	        .shape = &(struct plan_launch){.grid = {n_blocks, 1, 1},
	                                       .block = {DIFFERS_THREADS, 1, 1}},
	        .values = (uint64_t[]){[N_POINTERS] = snapshot->live.size, mends},
	        .bindings = bindings,
	        .n_bindings = N_POINTERS,
	        .slices = (struct slice[]){watch->flag->slice, snapshot->live,
	                                   snapshot->saved->slice},
	};
	return watch->context->backend->launch(watch->context, &launch, watch->err);
}

/* The next run pays for the writes that are left in the cache. A plain copy leaves more of them
 * than the step's own last run would, so buffers are read back, and mended where they differ. */
static bool restore(const struct stopwatch *watch, const struct snapshot *snapshot)
{
	struct context *context = watch->context;

	return snapshot->is_variable ? context->backend->copy(context, snapshot->live,
	                                                      snapshot->saved->slice, watch->err)
	                             : launch_differs(watch, snapshot, true);
}

static bool prepare_run(const struct stopwatch *watch)
{
	struct context *context = watch->context;
	size_t count;
	const struct snapshot *snapshots = snapshots_of(watch, &count);

	for (size_t i = 0; i < count; i++)
		if (snapshots[i].is_restored && !restore(watch, &snapshots[i]))
			return false;
	return !watch->flush || context->backend->fill(context, watch->flush->slice, 0, watch->err);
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

static bool differs(const struct stopwatch *watch, const struct snapshot *snapshot, bool *result)
{
	struct context *context = watch->context;
	struct slice flag = watch->flag->slice;
	uint32_t found = 0;
	bool ok = context->backend->fill(context, flag, 0, watch->err) &&
	          launch_differs(watch, snapshot, false) &&
	          transfer_stream(&watch->executor->buffers.transfer, FROM_DEVICE, flag,
	                          (struct host_place){(char *)&found, -1, 0}, watch->err);

	*result = found;
	return ok;
}

/* Buffers are restored only once they are seen to change. Declarations cannot tell, as const can
 * be cast away, and restoring an input would leave the cache full of writes for the step to pay. */
static bool find_changes(const struct stopwatch *watch, bool *found)
{
	size_t count;
	struct snapshot *snapshots = snapshots_of(watch, &count);

	*found = false;
	for (size_t i = 0; i < count; i++) {
		if (snapshots[i].is_restored)
			continue;
		if (!differs(watch, &snapshots[i], &snapshots[i].is_restored))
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
	bool ok = watch->flag && save_state(watch) && run_body(watch) &&
	          find_changes(watch, &changed);
	do
		ok = ok && run_all(watch) && find_changes(watch, &changed);
	while (ok && changed);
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
		pool_give(pool, snapshots[i].saved);
	pool_give(pool, watch.flush);
	pool_give(pool, watch.flag);
	bytes_free(&watch.snapshots);
	free(watch.times);
	return ok;
}
