/* A run goes: waiting -> stamping -> placing -> preparing -> scheduled -> ended.
 *
 *   waiting    for the requests ahead of it that use its regions or kept buffers (locks.h)
 *   stamping   a thread notes the state of the files that it reads
 *   placing    it finds what it names, and gets a device, once the devices are known
 *   preparing  its job is planned, compiled and bound. A job that is built already skips this
 *   scheduled  the device's scheduler has it, in its queue or in a runner's window
 *
 * A run may leave `waiting` while those ahead of it are still on the device. If it then finds that
 * it cannot follow them there, or anything else amiss, it goes back and waits until they are done.
 *
 * A run that fails marks what it was to write, and the marks must come in the order of the
 * requests. So it ends only once those ahead of it have. Until then it is `failing` or, if it has a
 * place in the queue, stays there to hold up the runs that have followed it.
 *
 * A `check` is a run that succeeds in place of being scheduled.
 *
 * A cancel is such a failure, but its client is told at once. If a thread or a runner has the run,
 * the cancel waits for them, and a run that succeeds meanwhile has succeeded. */
#include "daemon/jobs/run.h"

#include <assert.h>
#include <inttypes.h>
#include <utlist.h>

#include "daemon/jobs/data.h"
#include "daemon/jobs/effects.h"
#include "daemon/jobs/reply.h"
#include "daemon/jobs/stamps.h"
#include "daemon/loop/log.h"
#include "daemon/names/regions.h"

/* Above this, printing takes long enough to hold up other clients. */
#define HEAVY_OUTPUT_BYTES (8 * KIB)

#define FAILS (BIT(RUN_FAILING) | BIT(RUN_ENDED))

static const unsigned run_next[RUN_N_STATES] = {
        [RUN_WAITING] = BIT(RUN_STAMPING) | FAILS,
        [RUN_STAMPING] = BIT(RUN_PLACING) | FAILS,
        [RUN_PLACING] = BIT(RUN_WAITING) | BIT(RUN_PREPARING) | BIT(RUN_SCHEDULED) | FAILS,
        [RUN_PREPARING] = BIT(RUN_SCHEDULED) | FAILS,
        [RUN_SCHEDULED] = BIT(RUN_ENDED),
        [RUN_FAILING] = BIT(RUN_ENDED),
};

static void run_move(struct run *run, enum run_state state)
{
	assert(run_next[run->state] & BIT(state));
	run->state = state;
}

static bool has_its_turn(const struct run *run)
{
	return locks_are_granted(&run->call->locks);
}

static bool is_cancelled(const struct run *run)
{
	return run->failure && run->failure->kind == ERR_CANCELLED;
}

static void end(struct run *run, const struct error *err)
{
	struct core *core = core_of(run->call);

	run_move(run, RUN_ENDED);
	scheduler_remove(&run->booking);
	DL_DELETE(core->runs, run);
	run->call->abandon = NULL;
	user_give_back(run->call->connection->user, HOLDING_JOBS, 1);
	if (run->device)
		run->device->n_jobs--;
	if (err)
		core->counters.failed[err->kind]++;
	else
		core->counters.succeeded++;
	rpc_note_progress(&core->rpc);
}

static void end_failed(struct run *run)
{
	data_take_sizes(run);
	effects_lose(run);
	end(run, run->failure);
	reply_print_failure(run, run->failure);
	effects_mark(run);
	call_end_error(run->call);
}

static void note_failure(struct run *run, const struct error *err)
{
	run->failure = arena_copy(&run->call->arena, err, sizeof(*err));
}

static void answer_early(struct run *run)
{
	reply_print_failure(run, run->failure);
	call_answer_early(run->call);
}

/* For a run that has a failure, and that no thread or runner has. */
static void give_up(struct run *run)
{
	task_cancel(&run->place_again);
	if (has_its_turn(run)) {
		end_failed(run);
		return;
	}
	if (run->state != RUN_SCHEDULED && run->state != RUN_FAILING)
		run_move(run, RUN_FAILING);
	if (is_cancelled(run) && !run->call->error)
		answer_early(run);
}

static void fail(struct run *run, const struct error *err)
{
	if (!run->failure)
		note_failure(run, err);
	give_up(run);
}

static void log_failure(const struct run *run, const struct error *err)
{
	const char *label = run->spec->label;

	log_event("job %" PRIu64 " of user %u on %s: %s: %s%s%s", run->id, run->booking.entry.uid,
	          run->device->uuid, error_kind_name(err->kind), err->message,
	          label ? "; label: " : "", label ?: "");
}

static struct run *run_of(struct booking *booking)
{
	return CONTAINER_OF(booking, struct run, booking);
}

static void print_result(struct call *call)
{
	reply_print_result(call->params);
}

static void succeed(struct run *run, struct runner *runner, const struct outcome *outcome)
{
	struct call *call = run->call;
	bool is_heavy = (call->is_framed ? 0 : outcome->outputs.size) + outcome->printed.size >
	                HEAVY_OUTPUT_BYTES;

	if (run_exported(run)) {
		end(run, NULL);
		reply_print_export(run);
		call_end_result_with(call, run->exported_fd);
		return;
	}
	if (is_heavy) {
		run->outcome = arena_copy(&call->arena, outcome, sizeof(*outcome));
		run->outcome_message = channel_keep_message(&child_link(runner->child)->channel);
	}
	call->outputs = outcome->outputs;
	end(run, NULL);
	locks_release(&call->locks);
	call_work(call, is_heavy, print_result, call_end_result);
}

/* Runs end in the order of the window, so this one has its turn. */
static void on_finished(struct booking *booking, struct runner *runner,
                        const struct outcome *outcome)
{
	struct run *run = run_of(booking);
	struct error err;

	assert(has_its_turn(run));
	run->outcome = outcome;
	if (outcome->succeeded && effects_commit(run, runner, &err)) {
		succeed(run, runner, outcome);
		return;
	}
	if (outcome->succeeded) {
		run->outcome = NULL;
		run->has_launched = true;
	} else {
		err = outcome->error;
		run->has_launched = outcome->has_launched;
		run->may_have_written_const = outcome->may_have_written_const;
		run->step = outcome->step;
	}
	if (outcome->fatal)
		log_failure(run, &err);
	note_failure(run, &err);
	end_failed(run);
}

static void on_failed(struct booking *booking, const struct booking_failure *failure)
{
	struct run *run = run_of(booking);

	if (failure->has_started) {
		if (!is_cancelled(run) || failure->err->kind != ERR_TIMEOUT)
			note_failure(run, failure->err);
		log_failure(run, run->failure);
		run->has_launched = true;
		run->step = failure->err->kind == ERR_FAULT ? failure->step : NOWHERE;
	}
	fail(run, failure->err);
}

/* Those that it follows are in the window by now, unless one is stopping. What they leave behind
 * when they fail shows here, since the scheduler then takes back all that has not started. */
static bool is_ready(struct booking *booking)
{
	struct run *run = run_of(booking);
	struct error err;

	if (run->failure) {
		give_up(run);
		return false;
	}
	if (!has_its_turn(run) && scheduler_is_stopping(run->device->scheduler, booking->entry.uid))
		return false;
	if (data_check(run, &err) && (!booking->output_bytes || call_has_room(run->call, &err)))
		return true;
	if (has_its_turn(run))
		fail(run, &err);
	return false;
}

static bool provide(struct booking *booking, struct runner *runner)
{
	struct run *run = run_of(booking);
	const struct prepared *prepared = run->prepared;
	struct error err;

	/* Descriptors go only to a runner that is idle, and so takes them before the socket fills.
	 */
	if (runner->n_busy_slots && !data_is_provided(run, runner))
		return false;
	if (!data_provide(run, runner, &err)) {
		fail(run, &err);
		return false;
	}
	for (size_t i = 0; i < prepared->n_programs; i++)
		runner_provide_program(runner, prepared->programs[i].hold.program);
	return true;
}

/* It has written nothing, so it need not wait for those ahead of it. */
static void pass_check(struct run *run)
{
	data_unreserve(run);
	end(run, NULL);
	call_succeed(run->call, "{}");
}

static void schedule(struct run *run)
{
	static const struct booking_events events = {is_ready, provide, on_finished, on_failed};
	struct core *core = core_of(run->call);
	struct booking *booking = &run->booking;
	struct device *device = run->device;

	if (run->is_check) {
		pass_check(run);
		return;
	}
	booking->events = &events;
	booking->request.api = run->api;
	booking->request.connection = run->call->connection->id;
	booking->request.isolates = run->spec->isolate;
	booking->timeout = run->spec->timeout;
	booking->plan_id = run->prepared->id;
	booking->plan = bytes_span(&run->prepared->encoded);
	booking->run.buffers = run->buffers;
	booking->run.n_buffers = run->parsed->job.n_buffers;
	booking->run.data = run->values.data;
	if (!device->scheduler)
		scheduler_open(device, &core->runners, core->rpc.tasks);
	/* A private daemon with a single job would only be slowed by a spare. */
	device->scheduler->keeps_spare = !core->is_private || core->counters.submitted > 1;
	run_move(run, RUN_SCHEDULED);
	run->queued_at = monotonic_ns();
	scheduler_add(device->scheduler, booking);
	locks_set_queued(&run->call->locks, device);
}

static bool may_go_on(struct preparation *preparation, uint64_t bytes, struct error *err)
{
	struct run *run = CONTAINER_OF(preparation, struct run, preparation);

	call_hold_bytes(run->call, bytes);
	if (run->failure)
		*err = *run->failure;
	return !run->failure && (!preparation->is_heavy || call_has_room(run->call, err));
}

static void on_prepared(struct preparation *preparation, const struct error *err, const char *log)
{
	struct run *run = CONTAINER_OF(preparation, struct run, preparation);

	if (err) {
		run->log = arena_string(&run->call->arena, log);
		fail(run, err);
		return;
	}
	if (run->handle)
		handle_add_built(run->handle, run->prepared);
	data_convert_values(run);
	schedule(run);
}

static void prepare(struct run *run)
{
	run_move(run, RUN_PREPARING);
	run->preparation = (struct preparation){run->prepared,
	                                        &core_of(run->call)->programs,
	                                        run->call->connection->user,
	                                        run->values.list,
	                                        may_go_on,
	                                        .done = on_prepared};
	preparation_start(&run->preparation, &run->device->views[run->api], run->api);
}

static void wait_for_turn(struct run *run)
{
	run_move(run, RUN_WAITING);
	data_unreserve(run);
	run->needs_grant = true;
}

/* As the job names it, or else as its device regions do. Or NULL. */
static const char *wanted_device(const struct run *run)
{
	const struct name *name = data_find_device_region(run);

	return run->spec->device || !name || run->kept_device ? run->spec->device
	                                                      : name->region->device;
}

static struct device *choose_device(struct run *run, struct error *err)
{
	struct discovery *discovery = &core_of(run->call)->discovery;

	if (run->kept_device && !run->spec->device)
		return run->kept_device;

	struct device *device =
	        devices_place(&discovery->devices, wanted_device(run), &run->api, err);
	if (device && (!run->kept_device || device == run->kept_device))
		return device;
	discovery_retry(discovery);
	if (!device)
		return NULL;
	error_format(err, ERR_INVALID, "the job's kept buffers lie on %s", run->kept_device->uuid);
	error_format_path(err, "device");
	return NULL;
}

/* Until the run has its device, this may be tried again. */
static void place(struct run *run)
{
	struct discovery *discovery = &core_of(run->call)->discovery;
	struct device *device = NULL;
	struct error err;

	data_unreserve(run);
	if (data_resolve(run, &err) && data_reserve(run, &err)) {
		if (!discovery_can_place(discovery, wanted_device(run), run->spec->api)) {
			task_park(&discovery->waiting, &run->place_again);
			return;
		}
		device = choose_device(run, &err);
		if (device && !data_lies_on(run, device, &err))
			device = NULL;
	}
	if (!has_its_turn(run) && !(device && data_may_follow(run, device))) {
		wait_for_turn(run);
		return;
	}
	if (!device) {
		fail(run, &err);
		return;
	}
	run->device = device;
	device->n_jobs++;
	if (!data_fit_device(run, &err))
		fail(run, &err);
	else if (run->prepared->id)
		schedule(run);
	else
		prepare(run);
}

static void on_devices_listed(struct task *task)
{
	place(CONTAINER_OF(task, struct run, place_again));
}

static void on_stamped(struct call *call)
{
	struct run *run = call->params;

	if (run->failure) {
		give_up(run);
	} else {
		run_move(run, RUN_PLACING);
		place(run);
	}
}

static bool may_go_early(const struct run *run)
{
	return locks_are_admitted(&run->call->locks) && !run->needs_grant && !data_awaits_file(run);
}

static void on_locks_changed(struct call *call)
{
	struct run *run = call->params;

	if (run->state == RUN_FAILING || (run->booking.state == BOOKING_QUEUED && run->failure)) {
		give_up(run);
	} else if (run->state == RUN_SCHEDULED) {
		scheduler_poke(run->device->scheduler);
	} else if (run->state == RUN_WAITING && (has_its_turn(run) || may_go_early(run))) {
		run_move(run, RUN_STAMPING);
		call_work(call, stamps_find_on_turn(call), stamps_take, on_stamped);
	}
}

void run_cancel(struct run *run, const char *reason)
{
	struct error err;

	if (is_cancelled(run) || run->call->error)
		return;
	error_format(&err, ERR_CANCELLED, "%s", reason);
	if (run->booking.state != BOOKING_STOPPING)
		note_failure(run, &err);
	if (run->state == RUN_STAMPING ||
	    (run->state == RUN_PREPARING && !run->preparation.n_compiling) ||
	    (run->state == RUN_SCHEDULED && !scheduler_recall(&run->booking)))
		return;
	if (run->state == RUN_PREPARING)
		preparation_cancel(&run->preparation);
	give_up(run);
}

static void abandon(struct call *call)
{
	run_cancel(call->params, "its client has gone");
}

static void release(struct call *call)
{
	struct run *run = call->params;

	bytes_free(&run->outcome_message);
	prepared_release(run->prepared);
	handle_release(run->handle);
	parsed_release(run->parsed);
}

struct run *run_create(struct call *call, struct parsed *parsed, struct handle *handle,
                       const struct error *err)
{
	struct run *run = ARENA_NEW(&call->arena, struct run, 1);

	run->call = call;
	run->parsed = parsed;
	run->handle = handle;
	run->is_parsed = !err;
	run->spec = &parsed->job;
	run->buffers = ARENA_NEW(&call->arena, struct run_buffer, parsed->job.n_buffers);
	run->place_again.run = on_devices_listed;
	run->log = "";
	run->step = NOWHERE;
	run->received_at = monotonic_ns();
	if (err)
		note_failure(run, err);
	call->release = release;
	return run;
}

static bool is_admitted(const struct call *call, struct error *err)
{
	if (call->connection->rpc->is_draining)
		return error_set(err, ERR_BUSY, "the daemon is shutting down");
	return user_has_room(call->connection->user, HOLDING_JOBS, 1, err) &&
	       call_has_room(call, err);
}

/* A job that does not parse still gets a number and takes its turn. A new name that it was to keep
 * is then `lost`, and not unknown, to those behind it. */
void run_start(struct call *call)
{
	struct core *core = core_of(call);
	struct run *run = call->params;
	struct error err;

	run->id = ++core->counters.submitted;
	run->booking.request.uid = call->connection->user->uid;
	DL_APPEND(core->runs, run);
	call->abandon = abandon;
	if (!is_admitted(call, &err))
		note_failure(run, &err);
	call->connection->user->holdings[HOLDING_JOBS]++;
	if (!run->is_parsed) {
		/* At once, for the next request must find the blanket. */
		call->marks_all = true;
		answer_early(run);
	}
	if (!call_take_locks(call, run->parsed->uses, on_locks_changed, &err)) {
		/* It has no place in line to mark its own names from. */
		call->marks_all = true;
		note_failure(run, &err);
	}
	/* Its request is short, however many buffers and vars the job has. */
	if (run->handle && call->arena.size > call->held_bytes)
		call_hold_bytes(call, call->arena.size - call->held_bytes);
	if (run->failure)
		give_up(run);
	else
		on_locks_changed(call);
}

bool run_is_visible(const struct run *run, const struct connection *viewer)
{
	bool is_answered = run->call->error;

	return !is_answered &&
	       (viewer->user->uid == 0 || viewer->user->uid == run->booking.request.uid);
}
