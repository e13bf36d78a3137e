#include "daemon/children/runner.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <utlist.h>

#include "daemon/loop/log.h"
#include "protocol/wire.h"

enum {
	START_LIMIT_MS = 60 * 1000,
	DEATH_LIMIT_MS = 30 * 1000,
	LISTED_IDLE_MS = 5 * 1000,
	READY_IDLE_MS = 300 * 1000,
	MAX_LOADED_PROGRAMS = 256,
	MAX_DEVICES = 1024,
};

/* A program or a descriptor that the runner has been sent. */
struct known {
	uint64_t id;
	enum message_type forget;
	UT_hash_handle hh;
	struct known *prev, *next;
};

static const unsigned runner_next[RUNNER_N_STATES] = {
        [RUNNER_LISTING] = BIT(RUNNER_LISTED) | BIT(RUNNER_OPENING) | BIT(RUNNER_KILLED),
        [RUNNER_LISTED] = BIT(RUNNER_OPENING) | BIT(RUNNER_KILLED),
        [RUNNER_OPENING] = BIT(RUNNER_READY) | BIT(RUNNER_KILLED),
        [RUNNER_READY] = BIT(RUNNER_KILLED),
};

static const uint64_t patience_ms[RUNNER_N_STATES] = {
        [RUNNER_LISTING] = START_LIMIT_MS, [RUNNER_LISTED] = LISTED_IDLE_MS,
        [RUNNER_OPENING] = START_LIMIT_MS, [RUNNER_READY] = READY_IDLE_MS,
        [RUNNER_KILLED] = DEATH_LIMIT_MS,
};

static void on_timer(uv_timer_t *timer);

static void runner_move(struct runner *runner, enum runner_state state)
{
	assert(runner_next[runner->state] & BIT(state));
	runner->state = state;
	uv_timer_start(&runner->timer, on_timer, patience_ms[state], 0);
}

void runner_kill(struct runner *runner)
{
	if (runner->state == RUNNER_KILLED)
		return;
	child_kill(runner->child);
	runner_move(runner, RUNNER_KILLED);
	while (runner->holds)
		runner->holds->lost(runner->holds);
}

static void log_failure(const struct runner *runner, const struct error *err)
{
	log_event("gpud-runner %d (%s): %s", child_pid(runner->child), api_names[runner->api],
	          err->message);
}

static void runner_fail(struct runner *runner, const struct error *err)
{
	enum runner_state state = runner->state;

	log_failure(runner, err);
	runner_kill(runner);
	if (state == RUNNER_LISTING)
		runner->pool->listed(runner->pool, runner->api, NULL, 0, err);
	else if (state == RUNNER_OPENING)
		runner->group->events->opened(runner, err);
	else if (state == RUNNER_READY)
		runner->group->events->died(runner, err);
}

static void report_reaped(struct runner *runner, const struct error *err)
{
	if (runner->group)
		runner->group->events->reaped(runner, err);
}

/* Whether it must stay, however long it has been idle. */
static bool is_needed(const struct runner *runner)
{
	const struct runner *other;

	if (runner->has_user)
		return runner->n_busy_slots || runner->holds;
	DL_FOREACH (runner->pool->list, other)
		if (runner_serves(other, runner->group, runner->api) && other->has_user)
			return true;
	return false;
}

static void on_timer(uv_timer_t *timer)
{
	struct runner *runner = timer->data;
	uint64_t idle_ms = uv_now(timer->loop) - runner->used_at;
	struct error err;

	if (runner->state == RUNNER_LISTING || runner->state == RUNNER_OPENING) {
		error_format(&err, ERR_INTERNAL, "the driver did not start within %d seconds",
		             START_LIMIT_MS / 1000);
		runner_fail(runner, &err);
	} else if (runner->state == RUNNER_KILLED) {
		error_format(&err, ERR_INTERNAL,
		             "the process %d on the device cannot be killed; its driver hangs",
		             child_pid(runner->child));
		log_event("%s", err.message);
		report_reaped(runner, &err);
	} else if (runner->state == RUNNER_READY &&
	           (idle_ms < READY_IDLE_MS || is_needed(runner))) {
		uv_timer_start(timer, on_timer, READY_IDLE_MS / 10, 0);
	} else if (!runner->pool->supervisor->wrapper) { /* a tool is to make only one report */
		runner_kill(runner);
	}
}

static bool on_devices(struct runner *runner, struct wire_reader *in)
{
	struct error err;
	size_t count;
	bool succeeded = wire_get_success(in, &err);
	const struct device_info *devices = wire_get_array(in, sizeof(*devices), &count);

	in->failed |= count > MAX_DEVICES;
	for (size_t i = 0; i < count; i++)
		in->failed |= !device_info_is_valid(&devices[i]);
	if (!wire_finished(in))
		return false;
	if (runner->state != RUNNER_LISTING)
		return runner->state == RUNNER_OPENING;
	if (!succeeded)
		log_failure(runner, &err);
	if (succeeded && count)
		runner_move(runner, RUNNER_LISTED);
	else
		runner_kill(runner);
	runner->pool->listed(runner->pool, runner->api, devices, count, succeeded ? NULL : &err);
	return true;
}

static bool on_opened(struct runner *runner, struct wire_reader *in)
{
	struct error err;
	bool succeeded = wire_get_success(in, &err);

	if (!wire_finished(in) || runner->state != RUNNER_OPENING)
		return false;
	if (succeeded) {
		runner_move(runner, RUNNER_READY);
		runner->serves_since = runner->used_at = uv_now(runner->timer.loop);
		runner->group->events->opened(runner, NULL);
	} else {
		runner_fail(runner, &err);
	}
	return true;
}

static bool on_outcome(struct runner *runner, struct span body)
{
	struct outcome outcome;

	if (runner->state != RUNNER_READY || !runner->n_busy_slots ||
	    !outcome_decode(body, &outcome))
		return false;
	runner->n_busy_slots--;
	runner->n_failures += !outcome.succeeded;
	runner->used_at = uv_now(runner->timer.loop);
	return runner->group->events->outcome(runner, &outcome);
}

static bool on_needs_memory(struct runner *runner, struct wire_reader *in)
{
	bool has_asked_before = wire_get_number(in);

	if (!wire_finished(in) || runner->state == RUNNER_LISTING || runner->state == RUNNER_LISTED)
		return false;
	runner->group->events->needs_memory(runner, has_asked_before);
	return true;
}

static bool on_message(void *owner, struct message message)
{
	struct wire_reader in = {.rest = message.body};

	switch (message.type) {
	case MESSAGE_DEVICES:
		return on_devices(owner, &in);
	case MESSAGE_OPENED:
		return on_opened(owner, &in);
	case MESSAGE_OUTCOME:
		return on_outcome(owner, message.body);
	case MESSAGE_NEEDS_MEMORY:
		return on_needs_memory(owner, &in);
	default:
		return false;
	}
}

static void forget_oldest(struct runner *runner)
{
	struct known *oldest = runner->programs_by_use;

	HASH_DEL(runner->programs, oldest);
	DL_DELETE(runner->programs_by_use, oldest);
	free(oldest);
}

static void on_closed(uv_handle_t *timer)
{
	struct runner *runner = timer->data;

	while (runner->programs)
		forget_oldest(runner);
	while (runner->descriptors)
		runner_forget_descriptor(runner, runner->descriptors->id);
	free(runner);
}

static void on_exited(void *owner, int status, int signal)
{
	struct runner *runner = owner;

	if (runner->state != RUNNER_KILLED) {
		/* On a CPU device a shader's bad access is a signal; SIGKILL comes from outside. */
		bool is_fault = runner->state == RUNNER_READY && signal && signal != SIGKILL;
		char *how = child_describe_exit(status, signal);
		struct error err;

		error_format(&err, is_fault ? ERR_FAULT : ERR_INTERNAL,
		             "%sthe process on the device %s",
		             is_fault ? "the kernel crashed: " : "", how);
		free(how);
		runner_fail(runner, &err);
	}
	DL_DELETE(runner->pool->list, runner);
	report_reaped(runner, NULL);
	uv_close((uv_handle_t *)&runner->timer, on_closed);
}

struct runner *runner_start(struct runners *pool, enum api api, struct error *err)
{
	static const struct child_events events = {on_message, on_exited};
	const struct wrapper *wrapper = pool->supervisor->wrapper;

	if (wrapper && api != API_CUDA) {
		error_format(err, ERR_UNSUPPORTED, "NVIDIA's tools work only on CUDA");
		return NULL;
	}

	struct runner *runner = allocate(sizeof(*runner));
	runner->child = child_spawn(pool->supervisor, "gpud-runner",
	                            wrapper ? tool_name(wrapper->tool) : api_names[api], &events,
	                            runner, err);
	if (!runner->child) {
		free(runner);
		return NULL;
	}
	runner->pool = pool;
	runner->api = api;
	runner->used_at = uv_now(pool->supervisor->loop);
	uv_timer_init(pool->supervisor->loop, &runner->timer);
	runner->timer.data = runner;
	uv_timer_start(&runner->timer, on_timer, patience_ms[runner->state], 0);
	DL_APPEND(pool->list, runner);
	return runner;
}

void runner_open(struct runner *runner, struct runner_group *group)
{
	runner->group = group;
	runner_move(runner, RUNNER_OPENING);
	child_post(runner->child, MESSAGE_OPEN, (struct span){0},
	           (struct span){group->uuid, UUID_SIZE});
}

void runner_poll(struct runner *runner)
{
	child_poll(runner->child);
}

static void post(struct runner *runner, enum message_type type, uint64_t id, struct span body)
{
	if (runner->state != RUNNER_KILLED)
		child_post(runner->child, type, (struct span){&id, sizeof(id)}, body);
}

void runner_hold(struct runner *runner, struct runner_hold *hold)
{
	hold->runner = runner;
	DL_APPEND(runner->holds, hold);
}

void runner_forget_kept(struct runner *runner, uint64_t id)
{
	post(runner, MESSAGE_FORGET_KEPT, id, (struct span){0});
}

void runner_release(struct runner_hold *hold, uint64_t id)
{
	runner_forget_kept(hold->runner, id);
	DL_DELETE(hold->runner->holds, hold);
}

static struct known *find(struct known *table, uint64_t id)
{
	struct known *known;

	HASH_FIND(hh, table, &id, sizeof(id), known);
	return known;
}

static struct known *add(struct known **table, uint64_t id, enum message_type forget)
{
	struct known *known = allocate(sizeof(*known));

	*known = (struct known){id, .forget = forget};
	HASH_ADD(hh, *table, id, sizeof(id), known);
	return known;
}

void runner_provide_program(struct runner *runner, const struct cached_program *program)
{
	struct known *loaded = find(runner->programs, program->id);

	if (loaded) {
		DL_DELETE(runner->programs_by_use, loaded);
	} else {
		loaded = add(&runner->programs, program->id, MESSAGE_FORGET_PROGRAM);
		post(runner, MESSAGE_PROGRAM, program->id, bytes_span(&program->encoded));
	}
	DL_APPEND(runner->programs_by_use, loaded);
}

bool runner_has_descriptor(const struct runner *runner, uint64_t id)
{
	return find(runner->descriptors, id);
}

bool runner_provide_descriptor(struct runner *runner, struct descriptor descriptor,
                               struct error *err)
{
	if (runner_has_descriptor(runner, descriptor.id))
		return true;
	if (!link_send_descriptor(child_link(runner->child), descriptor.fd) && errno != EPIPE &&
	    errno != ECONNRESET)
		return error_set(err, ERR_BUSY,
		                 "cannot pass a descriptor to the device's process: %m");
	add(&runner->descriptors, descriptor.id,
	    descriptor.type == MESSAGE_SHARED ? MESSAGE_FORGET_KEPT : MESSAGE_FORGET_REGION);
	post(runner, descriptor.type, descriptor.id,
	     (struct span){&descriptor.size, sizeof(descriptor.size)});
	return true;
}

void runner_forget_descriptor(struct runner *runner, uint64_t id)
{
	struct known *known = find(runner->descriptors, id);

	if (!known)
		return;
	post(runner, known->forget, id, (struct span){0});
	HASH_DEL(runner->descriptors, known);
	free(known);
}

void runner_trim(struct runner *runner)
{
	/* One that is not reading would only pile these up. */
	if (!channel_backlog(&child_link(runner->child)->channel))
		post(runner, MESSAGE_TRIM, 0, (struct span){0});
}

bool runner_has_room(const struct runner *runner)
{
	/* Large plans wait their turn here, where they need no second copy. */
	return !runner->n_busy_slots || (runner->n_busy_slots < WINDOW_SIZE &&
	                                 !channel_backlog(&child_link(runner->child)->channel));
}

void runner_offer(struct runner *runner, uint64_t plan_id, struct span plan, struct plan_run *run)
{
	struct bytes head = {0};

	if (runner->plan != plan_id)
		child_lend(runner->child, MESSAGE_PLAN, (struct span){0}, plan);
	runner->plan = plan_id;
	run->ticket = ++runner->n_offers * WINDOW_SIZE + runner->next_slot++ % WINDOW_SIZE;
	run->n_failures = runner->n_failures;
	runner->n_busy_slots++;
	window_offer(runner_window(runner), run->ticket);
	plan_run_encode(&head, run);
	child_lend(runner->child, MESSAGE_RUN, bytes_span(&head), run->data);
	bytes_free(&head);
	while (HASH_COUNT(runner->programs) > MAX_LOADED_PROGRAMS) {
		post(runner, MESSAGE_FORGET_PROGRAM, runner->programs_by_use->id, (struct span){0});
		forget_oldest(runner);
	}
}

bool runner_withdraw(struct runner *runner, uint64_t ticket)
{
	if (!window_move(runner_window(runner), ticket, TICKET_OFFERED, TICKET_VOID))
		return false;
	runner->next_slot--;
	runner->n_busy_slots--;
	return true;
}
