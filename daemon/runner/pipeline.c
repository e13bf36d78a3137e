/* A job goes: waiting -> computing -> computed -> downloading -> reported.
 *
 *   While it is next in line, its large inputs are uploaded beside the work of those ahead.
 *   It starts when they have computed or, if they are known to be quick, right behind them.
 *   Small jobs that are known to be quick start as one batch, with one fence for all.
 *   Quick launches on kept buffers start as one chain, with a fence for each (chain.h).
 *   Its outputs are written once its zones are found intact, and all before it are reported.
 *   Eager ones that are small come back with the zones, which saves a second wait.
 *
 * A fault is the oldest unfinished fence's. If that is one job's, it is blamed. A batch, or a
 * download that the fault cut short, is left to the daemon, which runs each of those jobs alone.
 * So only jobs that can be repeated are batched, or start behind a download. */
#include "daemon/runner/pipeline.h"

#include <utlist.h>

#include "daemon/ipc/child.h"
#include "daemon/runner/buffers.h"
#include "daemon/runner/chain.h"
#include "daemon/runner/textures.h"
#include "daemon/runner/views.h"

/* How much work is put on the device at once: well within a lease, so other users need not wait.
 * A CPU takes far longer for the smallest job. */
#define GPU_AHEAD_NS NS_PER_MS
#define CPU_AHEAD_NS (20 * NS_PER_MS)

/* With one batch on the device and one behind it, it is better to let the next one grow. */
enum { MAX_BATCH_JOBS = MAX_ROWS / 2, MAX_BATCH_FENCES = 2, QUICK_SHARE = 4 };
/* Fewer go sooner one by one. */
enum { MIN_CHAIN_JOBS = 4 };

static struct context *context_of(const struct pipeline *pipeline)
{
	return pipeline->executor.context;
}

static struct window *window_of(const struct pipeline *pipeline)
{
	return pipeline->executor.link->window;
}

static bool is_cpu(const struct pipeline *pipeline)
{
	return context_of(pipeline)->info.kind == DEVICE_CPU;
}

static uint64_t ahead_ns(const struct pipeline *pipeline)
{
	return is_cpu(pipeline) ? CPU_AHEAD_NS : GPU_AHEAD_NS;
}

static bool move_ticket(const struct job *job, enum ticket_state from, enum ticket_state to)
{
	return window_move(job->executor->link->window, job->run.ticket, from, to);
}

static void release(struct job *job)
{
	textures_release(job);
	buffers_release(job);
	packs_give(&job->executor->packs, job->pack);
	job->pack = NULL;
}

/* Starting. */

static bool needs_other_packs(const struct job *job)
{
	return job->loaded->exposes_pack && job->executor->packs.lack_gaps;
}

static bool is_brief(const struct job *job)
{
	return job->loaded->is_brief && !job->run.is_alone && !needs_other_packs(job) &&
	       modules_are_ready(&job->executor->modules, job->plan) && buffers_pin(job);
}

static uint64_t expected_ns(const struct pipeline *pipeline, const struct job *job)
{
	return is_brief(job) ? forecast_get(&pipeline->forecasts, job->loaded->kind)
	                     : UNFORESEEN_NS;
}

/* The daemon may have withdrawn it, or be about to. */
static bool is_wanted(const struct pipeline *pipeline, const struct job *job)
{
	return job->is_started ||
	       (job->run.n_failures == pipeline->n_failures &&
	        window_has(window_of(pipeline), job->run.ticket, TICKET_OFFERED));
}

/* If the next job hung in front of that download, the wrong job would time out. */
static bool would_hold_up_download(const struct pipeline *pipeline)
{
	const struct job *last = pipeline->running->prev;

	return context_of(pipeline)->has_one_queue && last->has_downloads &&
	       last->state != JOB_DOWNLOADING;
}

/* Where a fault ends the process, we could not say which fence had passed. */
static bool may_follow(const struct pipeline *pipeline, const struct job *job)
{
	return !is_cpu(pipeline) && !pipeline->n_barriers &&
	       pipeline->expected_ns < ahead_ns(pipeline) && is_brief(job) &&
	       !would_hold_up_download(pipeline) && !pool_is_over_bound(&pipeline->executor.pool) &&
	       (!pipeline->n_downloaders ||
	        (!pipeline->n_unrepeatable && buffers_allow_repeat(job)));
}

/* A batch that hangs is killed without blame, which must not cost kept buffers. */
static bool may_batch(const struct pipeline *pipeline, const struct job *job)
{
	return job && job->loaded->is_self_contained && !job->is_started &&
	       !pipeline->executor.keep.n_writable &&
	       expected_ns(pipeline, job) < ahead_ns(pipeline) && is_wanted(pipeline, job);
}

static void count(struct pipeline *pipeline, const struct job *job, int change)
{
	pipeline->n_barriers += job->is_barrier ? change : 0;
	pipeline->n_downloaders += job->has_downloads ? change : 0;
	pipeline->n_unrepeatable += job->is_repeatable ? 0 : change;
}

static void set_failed(struct pipeline *pipeline, struct job *job)
{
	job->has_failed = true;
	pipeline->n_barriers += !job->is_barrier;
	job->is_barrier = true;
}

/* Outputs that are streamed wait for the whole device, and so for any job behind them. */
static void begin_computing(struct pipeline *pipeline, struct job *job, uint64_t now)
{
	job->state = JOB_COMPUTING;
	job->is_started = true;
	job->is_first = !pipeline->running;
	job->started_at = now;
	job->expected_ns = expected_ns(pipeline, job);
	job->has_downloads = buffers_have_downloads(job);
	job->is_repeatable = buffers_allow_repeat(job);
	job->is_barrier = job->run.is_alone || job->loaded->keeps || job->loaded->has_images ||
	                  buffers_stream_outputs(job);
	count(pipeline, job, 1);
	pipeline->expected_ns += job->expected_ns;
	DL_DELETE(pipeline->waiting, job);
	DL_APPEND(pipeline->running, job);
	pipeline->computing = pipeline->computing ?: job;
}

static bool signal_computed(struct pipeline *pipeline, struct job *first, struct error *err)
{
	struct context *context = context_of(pipeline);

	return context->backend->signal(context, QUEUE_COMPUTE, &first->fence, err);
}

static bool fetch_results(struct pipeline *pipeline, struct job *job, struct error *err)
{
	return guard_fetch(&job->guard, &pipeline->zones[job->zones], err) &&
	       (!job->pack || pack_fetch(job->pack, 1, err));
}

static bool enqueue(struct pipeline *pipeline, struct job *job, struct error *err)
{
	struct context *context = context_of(pipeline);
	struct window *window = window_of(pipeline);

	if (job->is_first) {
		*(volatile uint32_t *)pipeline->executor.step->host = NO_STEP;
		window->timed_from = UINT64_MAX;
	}
	bool has_kernels = job_prepare_kernels(job, err);
	if (job->is_first)
		window->timed_from = monotonic_ns();
	if (job->is_first && has_kernels && job->plan->mover_kernel && is_brief(job))
		context->backend->gather(context, job->kernels[job->plan->mover_kernel]->module);
	return has_kernels &&
	       (!needs_other_packs(job) || packs_set_apart(&pipeline->executor.packs, err)) &&
	       (job->is_placed || buffers_place(job, true, err)) && buffers_load(job, err) &&
	       (!job->pack || pack_upload(job->pack, 1, err)) && views_load(job, err) &&
	       commands_run(job, err) && views_store(job, err) && buffers_store_eagerly(job, err) &&
	       fetch_results(pipeline, job, err) && signal_computed(pipeline, job, err);
}

static bool start_single(struct pipeline *pipeline, struct job *job)
{
	bool is_first = !pipeline->running;
	struct error ignored;

	if (!is_first && !job->is_placed && !buffers_place(job, false, &ignored))
		return false;
	if (job->loaded->pack_bytes &&
	    !(job->pack = packs_take(&pipeline->executor.packs, job->loaded->pack_bytes)))
		return false;
	/* Work in a region writes its output from the first launch on. */
	if (!job->is_started &&
	    !move_ticket(job, TICKET_OFFERED,
	                 job->loaded->works_in_region ? TICKET_COMMITTED : TICKET_STARTED)) {
		release(job);
		return true;
	}
	if (is_first) {
		pipeline->executor.regions.is_idle = true;
		buffers_pin(job);
		pipeline->executor.regions.is_idle = false;
	}
	pipeline->next_zones = pipeline->n_fences ? (pipeline->next_zones + 1) % MAX_FENCES : 0;
	job->zones = pipeline->next_zones;
	job->batch_size = 1;
	pipeline->n_fences++;
	begin_computing(pipeline, job, monotonic_ns());
	if (!enqueue(pipeline, job, &job->outcome.error))
		set_failed(pipeline, job);
	return true;
}

/* For the last batch, after a mistake in one of its jobs. The device must be done with it. */
static void dissolve(struct pipeline *pipeline, struct job *first)
{
	struct job *job;

	pipeline->n_fences--;
	if (pipeline->computing == first)
		pipeline->computing = NULL;
	do {
		job = pipeline->running->prev;
		DL_DELETE(pipeline->running, job);
		DL_PREPEND(pipeline->waiting, job);
		count(pipeline, job, -1);
		pipeline->expected_ns -= job->expected_ns;
		release(job);
		job->state = JOB_WAITING;
		job->fence = job->batch_size = 0;
		job->outcome.buffer = NOWHERE;
		job->outcome.has_launched = false;
		job->run.is_alone = true;
		pipeline->is_spent |= !move_ticket(job, TICKET_BATCHED, TICKET_STARTED);
	} while (job != first);
}

static bool enqueue_batch(struct pipeline *pipeline, struct job *first, struct error *err)
{
	struct launch_group group = {0};
	bool ok = true;

	for (struct job *job = first; ok && job; job = job->next) {
		ok = job_prepare_kernels(job, err) && buffers_place(job, false, err) &&
		     buffers_load(job, err);
		if (ok)
			commands_collect(job, &group);
	}
	ok = ok && pack_upload(first->pack, first->batch_size, err);
	return launch_group_run(&group, context_of(pipeline), ok, err) && ok &&
	       pack_fetch(first->pack, first->batch_size, err) &&
	       signal_computed(pipeline, first, err);
}

static bool join_batch(struct pipeline *pipeline, struct job *job, bool continues, uint64_t now)
{
	job->pack = packs_take_small(&pipeline->executor.packs, continues);
	if (!job->pack || !move_ticket(job, TICKET_OFFERED, TICKET_BATCHED)) {
		release(job);
		return false;
	}
	begin_computing(pipeline, job, now);
	return true;
}

static bool start_batch(struct pipeline *pipeline, struct job *first)
{
	struct context *context = context_of(pipeline);
	uint64_t now = monotonic_ns();
	struct error *err = &first->outcome.error;
	size_t n_commands = first->plan->n_commands;

	if (!join_batch(pipeline, first, false, now))
		return false;
	for (first->batch_size = 1; first->batch_size < MAX_BATCH_JOBS; first->batch_size++) {
		struct job *job = pipeline->waiting;

		if (pipeline->expected_ns >= ahead_ns(pipeline) || !may_batch(pipeline, job) ||
		    (n_commands += job->plan->n_commands) > GROUP_LAUNCHES ||
		    !join_batch(pipeline, job, true, now))
			break;
	}
	pipeline->n_fences++;
	if (enqueue_batch(pipeline, first, err))
		return true;
	if (!error_is_fatal(err) && context->backend->finish(context, err))
		dissolve(pipeline, first);
	else
		set_failed(pipeline, first);
	return true;
}

static bool may_chain(const struct pipeline *pipeline, const struct job *job)
{
	return job && job->loaded->is_chainable && !job->has_tried_chain && !job->is_started &&
	       is_wanted(pipeline, job);
}

/* Each new length costs the driver a graph, so there are only a few. */
static size_t round_chain(size_t length)
{
	size_t rounded = MAX_CHAIN_JOBS;

	while (rounded > length)
		rounded /= 2;
	return rounded < MIN_CHAIN_JOBS ? 0 : rounded;
}

static size_t measure_chain(const struct pipeline *pipeline)
{
	uint64_t ns = pipeline->expected_ns;
	size_t length = 0;

	for (const struct job *job = pipeline->waiting;
	     length < MAX_CHAIN_JOBS && may_chain(pipeline, job) &&
	     (ns += expected_ns(pipeline, job)) < ahead_ns(pipeline);
	     job = job->next)
		length++;
	return round_chain(length);
}

/* Enqueues nothing. A job that would have to goes alone, and meets any error there again. */
static bool join_chain(struct pipeline *pipeline, struct job *job, uint64_t now)
{
	struct error ignored;

	job->is_chained = job->has_tried_chain = true;
	if (job_prepare_kernels(job, &ignored) && buffers_place(job, false, &ignored) &&
	    buffers_load(job, &ignored) && move_ticket(job, TICKET_OFFERED, TICKET_STARTED)) {
		job->batch_size = 1;
		pipeline->n_fences++;
		begin_computing(pipeline, job, now);
		return true;
	}
	release(job);
	job->is_chained = false;
	job->outcome.buffer = NOWHERE;
	return false;
}

/* The like of each launch has just succeeded several times, so a failure is not a job's own. */
static void start_chain(struct pipeline *pipeline, size_t length)
{
	struct launch_group group = {0};
	struct job *first = pipeline->waiting;
	uint64_t now = monotonic_ns();

	for (struct job *job = first; length && join_chain(pipeline, job, now);
	     length--, job = pipeline->waiting)
		chain_add(job, pipeline->evidence, &group);
	if (launch_group_run(&group, context_of(pipeline), 1, &first->outcome.error))
		return;
	first->outcome.error.kind = ERR_INTERNAL;
	set_failed(pipeline, first);
}

/* Any trouble with this shows again when the job starts. A CPU has one queue, so the upload would
 * gain nothing, and waiting for it could swallow an error of the job ahead. */
static bool prefetch(struct pipeline *pipeline, struct job *job)
{
	struct context *context = context_of(pipeline);
	struct error ignored;

	if (is_cpu(pipeline) || job->has_tried_prefetch || job->run.is_alone ||
	    !buffers_have_uploads(job) || !buffers_pin(job))
		return false;
	job->has_tried_prefetch = true;
	if (!buffers_place(job, false, &ignored))
		return false;
	buffers_prefetch(job, &ignored);
	context->backend->signal(context, QUEUE_UPLOAD, &job->fence, &ignored);
	return true;
}

static bool is_uploading(struct pipeline *pipeline, struct job *job)
{
	struct context *context = context_of(pipeline);
	struct error ignored;
	bool has_passed = false;

	if (job->fence &&
	    (!context->backend->poll(context, QUEUE_UPLOAD, job->fence, &has_passed, &ignored) ||
	     has_passed))
		job->fence = 0;
	return job->fence;
}

static bool start_next(struct pipeline *pipeline)
{
	struct job *job = pipeline->waiting;

	if (!job || is_uploading(pipeline, job))
		return false;
	if (!is_wanted(pipeline, job)) {
		DL_DELETE(pipeline->waiting, job);
		release(job);
		job_free(job);
		return true;
	}
	if (pipeline->running && prefetch(pipeline, job))
		return true;
	if (pipeline->running && !may_follow(pipeline, job))
		return false;

	size_t length = measure_chain(pipeline);
	/* Short chains are slow. While the device has work, the next one may as well grow. */
	if (length && length < MIN(pipeline->n_fences, MAX_CHAIN_JOBS))
		return false;
	if (length && chain_reserve_evidence(context_of(pipeline), &pipeline->evidence)) {
		start_chain(pipeline, length);
		return true;
	}
	if (pipeline->n_fences >= MAX_FENCES)
		return false;
	if (may_batch(pipeline, job)) {
		if (pipeline->n_fences >= MAX_BATCH_FENCES)
			return false;
		if (may_batch(pipeline, job->next) && start_batch(pipeline, job))
			return true;
	}
	return start_single(pipeline, job);
}

/* Ending. */

static void take_printed(struct job *job)
{
	job_take_printed(job, true);
	job->flags &= ~PROGRAM_PRINTS;
}

static void end_computing(struct pipeline *pipeline, struct job *first, bool has_results)
{
	uint64_t now = monotonic_ns();
	uint64_t ns = (now - MAX(first->started_at, pipeline->computed_at)) / first->batch_size;
	struct job *job = first;

	for (size_t i = 0; i < first->batch_size; i++, job = job->next) {
		job->state = JOB_COMPUTED;
		pipeline->expected_ns -= job->expected_ns;
		if (!has_results)
			continue;
		forecast_note(&pipeline->forecasts, job->loaded->kind, ns,
		              ns < ahead_ns(pipeline) / QUICK_SHARE);
		take_printed(job);
		job->is_checked = true;
		if (job->is_chained || buffers_check(job, &job->outcome.error))
			continue;
		/* Its pack is its own, so this is the culprit even in a batch. */
		set_failed(pipeline, job);
		move_ticket(job, TICKET_BATCHED, TICKET_STARTED);
	}
	pipeline->computing = job;
	pipeline->computed_at = now;
	pipeline->n_fences--;
}

static bool await_results(struct pipeline *pipeline)
{
	struct context *context = context_of(pipeline);
	struct job *first = pipeline->computing;
	bool has_passed = false;

	if (!first)
		return false;
	if (!first->has_failed && !context->backend->poll(context, QUEUE_COMPUTE, first->fence,
	                                                  &has_passed, &first->outcome.error)) {
		if (first->batch_size > 1 && !error_is_fatal(&first->outcome.error)) {
			dissolve(pipeline, first);
			return true;
		}
		if (first->is_chained)
			chain_explain_fault(first, pipeline->evidence);
		set_failed(pipeline, first);
	}
	if (has_passed || first->has_failed)
		end_computing(pipeline, first, !first->has_failed);
	return first->state != JOB_COMPUTING;
}

/* Lets what was enqueued run out, since its memory is about to be reused. */
static bool wind_down(struct pipeline *pipeline, struct job *job, struct error *err)
{
	struct context *context = context_of(pipeline);

	if (job->is_checked)
		return keep_restore(&job->executor->keep, &job->backups, err);
	/* What else this reports was the job's first error too, or follows from it. */
	if (!context->backend->finish(context, err) && error_is_fatal(err))
		return false;
	return !job->outcome.has_launched ||
	       (fetch_results(pipeline, job, err) && context->backend->finish(context, err) &&
	        buffers_check(job, err) && keep_restore(&job->executor->keep, &job->backups, err));
}

/* A crash or a write outside a buffer explains whatever else went wrong, so that is reported. */
static void recover(struct pipeline *pipeline, struct job *job)
{
	struct outcome *outcome = &job->outcome;
	uint64_t buffer = outcome->buffer;
	struct error later;

	outcome->fatal = error_is_fatal(&outcome->error);
	if (!outcome->fatal) {
		outcome->buffer = NOWHERE;
		outcome->fatal = !wind_down(pipeline, job, &later);
		if (outcome->fatal) {
			outcome->error = later;
			outcome->step = NOWHERE;
		} else {
			outcome->buffer = buffer;
		}
	}
	/* Jobs that started behind it may have built on it. Our end keeps them from succeeding. */
	outcome->fatal |= job->next && !job->is_repeatable;
	if (outcome->error.kind == ERR_INTERNAL)
		outcome->buffer = NOWHERE;
	if (outcome->error.kind == ERR_FAULT && outcome->buffer == NOWHERE)
		outcome->step = *(volatile uint32_t *)job->executor->step->host;
	outcome->may_have_written_const = job->has_run_user_code && !job->backups.are_complete;
	take_printed(job);
	bytes_clear(&job->outputs);
	pipeline->n_failures++;
	pipeline->is_spent = outcome->fatal;
}

static void report(struct pipeline *pipeline, struct job *job)
{
	struct outcome *outcome = &job->outcome;

	outcome->succeeded = !job->has_failed && buffers_keep(job, &outcome->error);
	if (!outcome->succeeded)
		recover(pipeline, job);
	outcome->outputs = bytes_span(&job->outputs);
	outcome->times = bytes_span(&job->times);
	outcome->passes = bytes_span(&job->passes);
	outcome->printed = bytes_span(&job->printed);
	outcome->run_ns = monotonic_ns() - job->started_at;
	outcome_encode(&pipeline->encoded, outcome);
	child_send(pipeline->executor.link, MESSAGE_OUTCOME, bytes_span(&pipeline->encoded));
	bytes_clear(&pipeline->encoded);
	if (pipeline->is_spent)
		return;
	DL_DELETE(pipeline->running, job);
	count(pipeline, job, -1);
	atomic_store_explicit(&window_of(pipeline)->bytes_moved, 0, memory_order_relaxed);
	release(job);
	job_free(job);
	/* Freeing waits for the device, and a hang there would be blamed on the next to report. */
	if (!pipeline->running)
		pool_enforce_bound(&pipeline->executor.pool);
}

/* Even after a failure, what was enqueued has to run out. */
static void store(struct pipeline *pipeline, struct job *job)
{
	struct context *context = context_of(pipeline);
	struct error err;

	job->fence = 0;
	if (!buffers_store(job, &job->outcome.error))
		set_failed(pipeline, job);
	if (job->has_downloads &&
	    !context->backend->signal(context, QUEUE_DOWNLOAD, &job->fence, &err)) {
		job->outcome.error = err;
		set_failed(pipeline, job);
	}
}

/* A fault that cuts a download short is another job's, but we cannot tell whose. */
static void disown_fault(struct pipeline *pipeline)
{
	for (struct job *job = pipeline->running; job; job = job->next)
		if (!move_ticket(job, TICKET_COMMITTED, TICKET_BATCHED))
			move_ticket(job, TICKET_STARTED, TICKET_BATCHED);
}

static bool end_first(struct pipeline *pipeline)
{
	struct context *context = context_of(pipeline);
	struct job *job = pipeline->running;
	bool has_passed = true;

	if (!job || job->state == JOB_COMPUTING)
		return false;
	if (job->state == JOB_COMPUTED && !job->has_failed) {
		if (!job->loaded->works_in_region &&
		    !move_ticket(job, TICKET_STARTED, TICKET_COMMITTED) &&
		    !move_ticket(job, TICKET_BATCHED, TICKET_COMMITTED)) {
			pipeline->is_spent = true;
			return false;
		}
		job->state = JOB_DOWNLOADING;
		store(pipeline, job);
	}
	if (job->state == JOB_DOWNLOADING && job->fence &&
	    !context->backend->poll(context, QUEUE_DOWNLOAD, job->fence, &has_passed,
	                            &job->outcome.error))
		set_failed(pipeline, job);
	else if (!has_passed)
		return false;
	if (job->state == JOB_DOWNLOADING && job->has_failed &&
	    error_is_fatal(&job->outcome.error) && job->next)
		disown_fault(pipeline);
	report(pipeline, job);
	return true;
}

bool pipeline_advance(struct pipeline *pipeline)
{
	bool has_moved = false;

	while (!pipeline->is_spent && (end_first(pipeline) || await_results(pipeline)))
		has_moved = true;
	return (!pipeline->is_spent && start_next(pipeline)) || has_moved;
}

void pipeline_add(struct pipeline *pipeline, struct job *job)
{
	DL_APPEND(pipeline->waiting, job);
}

/* Drivers set much up on first use. */
static bool warm_up(struct pipeline *pipeline, struct error *err)
{
	static const struct plan_buffer buffer = {
	        .size = 1, .dtype = DTYPE_UINT8, .output = OUTPUT_DATA};
	struct context *context = context_of(pipeline);
	struct pack *pack = &pipeline->executor.packs.main;
	struct guard guard = {.plan = &(struct plan){.buffers = &buffer, .n_buffers = 1}};

	pack_begin(pack, guard.plan);
	pack_add(pack, &guard, 0);
	return pack_upload(pack, 1, err) && pack_fetch(pack, 1, err) &&
	       context->backend->note(context, pipeline->executor.step, NO_STEP, err) &&
	       context->backend->finish(context, err);
}

bool pipeline_init(struct pipeline *pipeline, struct context *context, struct link *link,
                   struct error *err)
{
	*pipeline = (struct pipeline){0};
	return executor_init(&pipeline->executor, context, link, err) && warm_up(pipeline, err);
}
