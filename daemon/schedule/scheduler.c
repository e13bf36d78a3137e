/* A booking goes: queued -> offered -> finished.
 *   Another user is due, or a run ahead of it fails:  back to queued, if it has not started.
 *   Its runner dies before starting it:               back to queued, three times at most.
 *   Its runner dies or hangs while running it:        failed. If it writes regions, it is stopping
 *                                                     until the process has been reaped.
 *   The same, but it was in a batch:                  back to queued, with the whole batch. Each
 *                                                     then runs alone, which finds the culprit.
 *   The same, but for another run:                    back to queued. It has written no output. */
#include "daemon/schedule/scheduler.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

#include "daemon/loop/log.h"

/* Long against the 140 us that a switch between processes costs the device. */
#define LEASE_NS (2 * NS_PER_MS)
/* A cancelled run may end by itself in this time, which saves its runner. */
#define CANCEL_GRACE_NS (20 * NS_PER_MS)
/* A batch is expected to take a millisecond, and its runner has nothing to lose. */
#define BATCH_PATIENCE_NS (500 * NS_PER_MS)

enum { MAX_DEATHS = 3, RUNNER_RETRY_MS = 20 };

/* A runner that was killed in the middle of a run. */
struct stopping {
	struct runner *runner;
	uint64_t killed_at;
	struct booking *booking; /* that awaits its exit, or NULL */
	struct error err;
	uint64_t step;
	struct stopping *next;
};

static struct booking *booking_of(struct queue_entry *entry)
{
	return CONTAINER_OF(entry, struct booking, entry);
}

static uint64_t timeout_ns(const struct booking *booking)
{
	return (uint64_t)(booking->timeout * NS_PER_S);
}

void scheduler_poke(struct scheduler *scheduler)
{
	task_schedule(scheduler->tasks, &scheduler->dispatch);
}

/* Starts a timer, unless it is due sooner anyway. */
static void start_by(uv_timer_t *timer, uv_timer_cb callback, uint64_t ms)
{
	if (!uv_is_active((uv_handle_t *)timer) || uv_timer_get_due_in(timer) > ms)
		uv_timer_start(timer, callback, ms, 0);
}

/* From when the first run in the window has had the device. */
static uint64_t held_from(const struct scheduler *scheduler, uint64_t now)
{
	return scheduler->stopping ? now : MAX(scheduler->window->started_at, scheduler->freed_at);
}

/* The driver's own compiling and waiting for memory do not count against the timeout, up to
 * `compile_seconds` in all. */
static uint64_t overdue_at(const struct scheduler *scheduler, uint64_t now)
{
	const struct booking *first = scheduler->window;
	struct window *window = runner_window(scheduler->holder);
	uint64_t earliest = held_from(scheduler, now);
	uint64_t latest = earliest + scheduler->runners->limits->compile_seconds * NS_PER_S;
	uint64_t timed_from = window->timed_from;
	uint64_t allowed = timeout_ns(first);

	if (first->recalled_at)
		return MAX(first->recalled_at, first->started_at) + CANCEL_GRACE_NS;
	/* Any run of a batch may be the one that takes the time. */
	for (const struct booking *member = first;
	     member && window_has(window, member->run.ticket, TICKET_BATCHED);
	     member = member->next)
		allowed = MIN(allowed, MIN(timeout_ns(member), BATCH_PATIENCE_NS));
	return MAX(earliest, MIN(timed_from, MIN(now, latest))) + allowed;
}

static void on_deadline(uv_timer_t *deadline);

/* The timer may come early, and is then set again. So quick runs share one. */
static void look_again_in(struct scheduler *scheduler, uint64_t ns)
{
	start_by(&scheduler->deadline, on_deadline, howmany(MIN(ns, BATCH_PATIENCE_NS), NS_PER_MS));
}

/* Call when a run has become the first in the window. */
static void start_clock(struct scheduler *scheduler, uint64_t now)
{
	struct booking *first = scheduler->window;

	first->started_at = now;
	look_again_in(scheduler, first->recalled_at ? CANCEL_GRACE_NS : timeout_ns(first));
}

static void leave_window(struct scheduler *scheduler, struct booking *booking)
{
	bool was_first = booking == scheduler->window;
	uint64_t now = was_first ? monotonic_ns() : 0;

	child_recall(scheduler->holder->child, booking->plan);
	child_recall(scheduler->holder->child, booking->run.data);
	if (was_first)
		queue_charge(&scheduler->queue, booking->entry.uid,
		             now - held_from(scheduler, now));
	DL_DELETE(scheduler->window, booking);
	booking->state = BOOKING_NONE;
	if (was_first && scheduler->window)
		start_clock(scheduler, now);
	scheduler_poke(scheduler);
}

static void requeue(struct scheduler *scheduler, struct booking *booking)
{
	booking->state = BOOKING_QUEUED;
	queue_push_front(&scheduler->queue, &booking->entry);
}

/* Last first, so that the runner cannot skip a run and start a later one. With NULL, all go. */
static void withdraw_behind(struct scheduler *scheduler, const struct booking *staying)
{
	while (scheduler->window && scheduler->window->prev != staying) {
		struct booking *last = scheduler->window->prev;

		if (!runner_withdraw(scheduler->holder, last->run.ticket))
			return;
		leave_window(scheduler, last);
		requeue(scheduler, last);
	}
}

static void refuse(struct booking *booking, const struct error *err)
{
	booking->events->failed(booking, &(struct booking_failure){err, .step = NOWHERE});
}

/* Takes the last run out of the window of a holder that was killed. */
static enum ticket_state revoke_last(struct scheduler *scheduler)
{
	struct booking *last = scheduler->window->prev;
	enum ticket_state state = window_revoke(runner_window(scheduler->holder), last->run.ticket);

	last->run.is_alone |= state == TICKET_BATCHED;
	leave_window(scheduler, last);
	return state;
}

/* Kills the holder and empties the window. All but the first run go back to the queue; this returns
 * how far that one had come. */
static enum ticket_state evict_holder(struct scheduler *scheduler)
{
	struct error err;

	runner_kill(scheduler->holder);
	while (scheduler->window->next) {
		struct booking *last = scheduler->window->prev;
		enum ticket_state state = revoke_last(scheduler);

		requeue(scheduler, last);
		if (state != TICKET_COMMITTED)
			continue;
		error_format(&err, ERR_LOST,
		             "the job's process was stopped as it wrote the outputs");
		last->events->failed(last, &(struct booking_failure){&err, true, NOWHERE});
	}
	return revoke_last(scheduler);
}

static void retry_batch(struct scheduler *scheduler, struct booking *first, const struct error *err)
{
	log_event("a batch of user %u on %s is run again, one job at a time, after a %s",
	          first->entry.uid, scheduler->device->uuid, error_kind_name(err->kind));
	requeue(scheduler, first);
}

static void fail_stopped(struct scheduler *scheduler, struct booking *booking,
                         const struct stopping *stopping, const struct error *err)
{
	requeue(scheduler, booking);
	booking->events->failed(booking, &(struct booking_failure){err, true, stopping->step});
}

/* For the first run of an evicted holder, whose kernel may still be running. */
static void stop(struct scheduler *scheduler, struct booking *first, enum ticket_state state,
                 const struct error *err)
{
	struct stopping *stopping = allocate(sizeof(*stopping));

	*stopping = (struct stopping){scheduler->holder, monotonic_ns(), .err = *err,
	                              .step = runner_window(scheduler->holder)->step};
	LL_PREPEND(scheduler->stopping, stopping);
	if (state == TICKET_BATCHED) {
		retry_batch(scheduler, first, err);
	} else if (first->writes_regions) {
		first->state = BOOKING_STOPPING;
		stopping->booking = first;
	} else {
		fail_stopped(scheduler, first, stopping, err);
	}
}

static void on_deadline(uv_timer_t *deadline)
{
	struct scheduler *scheduler = deadline->data;
	struct error err;

	/* An outcome may be waiting, unread. */
	if (scheduler->window)
		runner_poll(scheduler->holder);

	struct booking *first = scheduler->window;
	uint64_t now = monotonic_ns();
	uint64_t due = first ? overdue_at(scheduler, now) : 0;
	if (now < due) {
		look_again_in(scheduler, due - now);
	} else if (first) {
		error_format(&err, ERR_TIMEOUT,
		             "the job was stopped after %g seconds on the device; "
		             "look for an endless loop, or raise `timeout`",
		             first->timeout);
		stop(scheduler, first, evict_holder(scheduler), &err);
	}
}

static bool on_outcome(struct runner *runner, const struct outcome *outcome)
{
	struct scheduler *scheduler = scheduler_of(runner->group);
	struct booking *first = scheduler->window;

	if (!first || scheduler->holder != runner || outcome->ticket != first->run.ticket ||
	    (outcome->succeeded && outcome->outputs.size != first->output_bytes))
		return false;
	if (!outcome->fatal && !runner->is_isolated) {
		if (!outcome->succeeded)
			withdraw_behind(scheduler, first);
		leave_window(scheduler, first);
	} else if (evict_holder(scheduler) == TICKET_BATCHED && outcome->fatal) {
		retry_batch(scheduler, first, &outcome->error);
		return true;
	}
	if (outcome->succeeded && !scheduler->stuck_runner)
		device_set_failure(scheduler->device, NULL);
	first->events->finished(first, runner, outcome);
	return true;
}

static void on_needs_memory(struct runner *runner, bool has_asked_before)
{
	runners_yield_memory(runner->pool, runner, has_asked_before);
}

static void on_died(struct runner *runner, const struct error *err)
{
	struct scheduler *scheduler = scheduler_of(runner->group);
	struct booking *first = scheduler->window;

	if (!first || scheduler->holder != runner)
		return;

	enum ticket_state state = evict_holder(scheduler);
	if (state == TICKET_OFFERED && ++first->n_deaths < MAX_DEATHS)
		requeue(scheduler, first);
	else
		stop(scheduler, first, state, err);
}

static void on_reaped(struct runner *runner, const struct error *err)
{
	struct scheduler *scheduler = scheduler_of(runner->group);
	struct stopping *stopping;

	if (err || scheduler->stuck_runner == runner) {
		device_set_failure(scheduler->device, err);
		scheduler->stuck_runner = err ? runner : NULL;
	}
	scheduler_poke(scheduler);
	LL_SEARCH_SCALAR(scheduler->stopping, stopping, runner, runner);
	if (!stopping)
		return;
	LL_DELETE(scheduler->stopping, stopping);
	scheduler->freed_at = monotonic_ns();
	queue_charge(&scheduler->queue, runner->uid, scheduler->freed_at - stopping->killed_at);
	if (stopping->booking)
		fail_stopped(scheduler, stopping->booking, stopping, err ?: &stopping->err);
	free(stopping);
}

/* For a runner that did not open. It may have been killed, or have met a passing lack of memory. */
static void retry_or_fail_queued(struct scheduler *scheduler, const struct runner *runner,
                                 const struct error *err)
{
	struct queue_entry *entry;
	struct queue_entry *next;
	struct share *share;

	DL_SEARCH_SCALAR(scheduler->queue.shares, share, uid, runner->uid);
	DL_FOREACH_SAFE (share ? share->entries : NULL, entry, next) {
		struct booking *booking = booking_of(entry);

		if (booking->request.api == runner->api && !booking->has_runner &&
		    ++booking->n_deaths >= MAX_DEATHS)
			refuse(booking, err);
	}
}

static void on_opened(struct runner *runner, const struct error *err)
{
	struct scheduler *scheduler = scheduler_of(runner->group);

	if ((!err || runner->has_user) && !scheduler->stuck_runner)
		device_set_failure(scheduler->device, err);
	if (err && err->kind == ERR_OUT_OF_MEMORY && runner->has_user)
		runners_yield_memory(scheduler->runners, runner, true);
	if (err && runner->has_user)
		retry_or_fail_queued(scheduler, runner, err);
	scheduler_poke(scheduler);
}

static void on_retry(uv_timer_t *retry)
{
	scheduler_poke(retry->data);
}

/* Whether the run can be next. Then `runner` is ready for it, or is NULL if the run needs the
 * holder's place. Starts a runner if there is none. */
static bool find_runner(struct scheduler *scheduler, struct booking *booking,
                        struct runner **runner)
{
	struct error err;

	if (!booking->events->is_ready(booking))
		return false;
	if (scheduler->stuck_runner) {
		error_format(&err, ERR_NO_DEVICE, "the device is unavailable: %s",
		             scheduler->device->failure);
		refuse(booking, &err);
		return false;
	}
	if (!runners_get(scheduler->runners, &booking->request, runner, &err)) {
		refuse(booking, &err);
		return false;
	}
	if (*runner)
		return (*runner)->state == RUNNER_READY;
	start_by(&scheduler->retry, on_retry, RUNNER_RETRY_MS);
	return scheduler->window && runner_must_give_way(scheduler->holder);
}

/* The run that is due, among those that can be next. */
static struct booking *next_booking(struct scheduler *scheduler, struct runner **runner)
{
	struct share *share;

	DL_FOREACH (scheduler->queue.shares, share)
		if (share->entries && find_runner(scheduler, booking_of(share->entries), runner))
			return booking_of(share->entries);
	return NULL;
}

static void offer(struct scheduler *scheduler, struct booking *booking, struct runner *runner)
{
	uint64_t now = scheduler->window ? 0 : monotonic_ns();

	if (!scheduler->window && runner != scheduler->holder)
		scheduler->lease_ends_at = now + LEASE_NS;
	scheduler->holder = runner;
	queue_remove(&scheduler->queue, &booking->entry);
	booking->state = BOOKING_OFFERED;
	runner_offer(runner, booking->plan_id, booking->plan, &booking->run);
	DL_APPEND(scheduler->window, booking);
	if (scheduler->window == booking)
		start_clock(scheduler, now);
	else if (timeout_ns(booking) < BATCH_PATIENCE_NS)
		look_again_in(scheduler, timeout_ns(booking));
	if (!runner->has_spare && scheduler->keeps_spare && !booking->request.is_exclusive)
		runners_keep_spare(scheduler->runners, runner);
}

static void end_lease(struct scheduler *scheduler)
{
	uint64_t now = monotonic_ns();

	if (now >= scheduler->lease_ends_at)
		withdraw_behind(scheduler, scheduler->window);
	else
		start_by(&scheduler->retry, on_retry,
		         howmany(scheduler->lease_ends_at - now, NS_PER_MS));
}

static void dispatch(struct task *task)
{
	struct scheduler *scheduler = CONTAINER_OF(task, struct scheduler, dispatch);
	struct runner *runner;
	struct booking *booking;

	while ((booking = next_booking(scheduler, &runner))) {
		if (scheduler->window && runner != scheduler->holder) {
			if (queue_is_ahead(&scheduler->queue, booking->entry.uid,
			                   scheduler->holder->uid))
				end_lease(scheduler);
			return;
		}
		if (!runner_has_room(runner) || !runner_admit(runner, &booking->request) ||
		    !booking->events->provide(booking, runner))
			return;
		offer(scheduler, booking, runner);
	}
}

void scheduler_add(struct scheduler *scheduler, struct booking *booking)
{
	booking->request.group = &scheduler->group;
	booking->request.is_exclusive = scheduler->device->views[booking->request.api].is_exclusive;
	booking->entry.uid = booking->request.uid;
	booking->state = BOOKING_QUEUED;
	queue_push(&scheduler->queue, &booking->entry);
	scheduler_poke(scheduler);
}

bool scheduler_recall(struct booking *booking)
{
	struct scheduler *scheduler = scheduler_of(booking->request.group);

	if (booking->state == BOOKING_OFFERED)
		withdraw_behind(scheduler, booking == scheduler->window ? NULL : booking->prev);
	if (booking->state == BOOKING_QUEUED)
		return true;
	booking->recalled_at = monotonic_ns();
	if (booking == scheduler->window)
		look_again_in(scheduler, CANCEL_GRACE_NS);
	return false;
}

void scheduler_remove(struct booking *booking)
{
	if (booking->state == BOOKING_NONE)
		return;

	struct scheduler *scheduler = scheduler_of(booking->request.group);
	assert(booking->state == BOOKING_QUEUED);
	queue_remove(&scheduler->queue, &booking->entry);
	booking->state = BOOKING_NONE;
	scheduler_poke(scheduler);
}

bool scheduler_is_stopping(const struct scheduler *scheduler, uid_t uid)
{
	for (const struct stopping *stopping = scheduler->stopping; stopping;
	     stopping = stopping->next)
		if (stopping->booking && stopping->runner->uid == uid)
			return true;
	return false;
}

void scheduler_open(struct device *device, struct runners *runners, struct tasks *tasks)
{
	static const struct runner_events events = {on_opened, on_outcome, on_needs_memory, on_died,
	                                            on_reaped};
	struct scheduler *scheduler = allocate(sizeof(*scheduler));

	*scheduler = (struct scheduler){{device_info(device)->uuid, &events},
	                                device,
	                                runners,
	                                tasks,
	                                .dispatch.run = dispatch};
	uv_timer_init(runners->supervisor->loop, &scheduler->deadline);
	uv_timer_init(runners->supervisor->loop, &scheduler->retry);
	scheduler->deadline.data = scheduler->retry.data = scheduler;
	device->scheduler = scheduler;
}

static void on_retry_closed(uv_handle_t *retry)
{
	struct scheduler *scheduler = retry->data;

	while (scheduler->stopping) {
		struct stopping *stopping = scheduler->stopping;

		scheduler->stopping = stopping->next;
		free(stopping);
	}
	queue_free(&scheduler->queue);
	free(scheduler);
}

static void on_deadline_closed(uv_handle_t *deadline)
{
	struct scheduler *scheduler = deadline->data;

	uv_close((uv_handle_t *)&scheduler->retry, on_retry_closed);
}

void scheduler_close(struct scheduler *scheduler)
{
	struct runner *runner;

	if (!scheduler)
		return;
	DL_FOREACH (scheduler->runners->list, runner)
		if (runner->group == &scheduler->group)
			runner->group = NULL;
	scheduler->device->scheduler = NULL;
	task_cancel(&scheduler->dispatch);
	uv_timer_stop(&scheduler->retry);
	uv_close((uv_handle_t *)&scheduler->deadline, on_deadline_closed);
}
