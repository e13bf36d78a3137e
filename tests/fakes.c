#include "tests/fakes.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/children/disk_cache.h"
#include "daemon/ipc/compile.h"
#include "daemon/ipc/plan.h"
#include "daemon/ipc/program.h"
#include "protocol/wire.h"
#include "tests/cases.h"

/* Programs are numbered apart from regions and kept buffers. */
#define PROGRAM_ID(id) (~(id))

struct fake_run {
	struct arena arena;
	struct plan plan;
	struct plan_run run;
	enum ticket_state state;
	struct fake_run *prev, *next;
};

struct child *fake_children;
uint64_t fake_now;

uint64_t real_clock(void) __asm__("__real_monotonic_ns");
uint64_t fake_clock(void) __asm__("__wrap_monotonic_ns");

uint64_t fake_clock(void)
{
	return fake_now ?: real_clock();
}

void fake_hasten(uv_timer_t *timer)
{
	if (uv_is_active((uv_handle_t *)timer))
		uv_timer_start(timer, timer->timer_cb, 0, 0);
}

static uint64_t *find_id(const struct child *child, uint64_t id)
{
	uint64_t *ids = (uint64_t *)child->ids.data;

	for (size_t i = 0; i < child->ids.size / sizeof(id); i++)
		if (ids[i] == id)
			return &ids[i];
	return NULL;
}

static void note_id(struct child *child, uint64_t id, bool is_known)
{
	uint64_t *known = find_id(child, id);

	if (is_known && !known)
		wire_put_number(&child->ids, id);
	if (!is_known && known)
		*known = PROGRAM_ID((uint64_t)0);
}

static struct span copy_span(struct arena *arena, struct span span)
{
	return (struct span){arena_copy(arena, span.data, span.size), span.size};
}

static void take_run(struct child *child, struct span body)
{
	struct fake_run *run = allocate(sizeof(*run));

	if (!plan_decode(copy_span(&run->arena, bytes_span(&child->plan)), &run->plan) ||
	    !plan_run_decode(copy_span(&run->arena, body), &run->run))
		abort();
	DL_APPEND(child->runs, run);
}

static void take_request(struct child *child, struct span body)
{
	struct compile_request request;
	struct arena arena = {0};

	if (!compile_request_decode(body, &arena, &request))
		abort();
	child->n_entries = MAX(request.n_entries, 1);
	bytes_append(&child->owed, &(char){MESSAGE_COMPILED}, 1);
	arena_free(&arena);
}

static void take_message(struct child *child, struct message message)
{
	uint64_t id = wire_get_number(&(struct wire_reader){.rest = message.body});

	switch (message.type) {
	case MESSAGE_COMPILE:
		take_request(child, message.body);
		break;
	case MESSAGE_OPEN:
		bytes_append(&child->owed, &(char){MESSAGE_OPENED}, 1);
		break;
	case MESSAGE_PROGRAM:
	case MESSAGE_FORGET_PROGRAM:
		note_id(child, PROGRAM_ID(id), message.type == MESSAGE_PROGRAM);
		break;
	case MESSAGE_REGION:
	case MESSAGE_PINNED_REGION:
	case MESSAGE_DEVICE_REGION:
	case MESSAGE_SHARED:
		if (close(link_take_descriptor(child->peer)))
			abort();
		note_id(child, id, true);
		break;
	case MESSAGE_FORGET_REGION:
	case MESSAGE_FORGET_KEPT:
		note_id(child, id, false);
		break;
	case MESSAGE_PLAN:
		bytes_clear(&child->plan);
		bytes_append(&child->plan, message.body.data, message.body.size);
		break;
	case MESSAGE_RUN:
		take_run(child, message.body);
		break;
	default:
		assert(message.type == MESSAGE_TRIM);
	}
}

/* Returns false if the child was killed, and so does nothing more. */
static bool catch_up(struct child *child)
{
	struct message message;

	while (!child->is_killed &&
	       (channel_flush(&child->link->channel) || channel_has_input(&child->peer->channel)))
		if (channel_receive(&child->peer->channel, GIB, &message) == CHANNEL_MESSAGE)
			take_message(child, message);
	return !child->is_killed;
}

void fake_send(struct child *child, uint64_t type, struct span body)
{
	channel_send(&child->peer->channel, type, (struct span){0}, body);
	do
		child_poll(child);
	while (channel_flush(&child->peer->channel));
}

static void put_program(struct bytes *out, size_t n_entries)
{
	static const struct type types[] = {
	        {TYPE_POINTER, .size = 8, .align = 8, .inner = 1},
	        {TYPE_SCALAR, DTYPE_FLOAT32, 4, 4, .dtypes = BIT(DTYPE_FLOAT32), .data_size = 4},
	        {TYPE_SCALAR, DTYPE_INT32, 4, 4, .dtypes = BIT(DTYPE_INT32), .data_size = 4},
	};
	static const struct parameter parameters[] = {{.name = "x"},
	                                              {.type = 2, .offset = 8, .name = "n"}};
	struct signature *entries = allocate(n_entries * sizeof(*entries));
	size_t begun = wire_begin_span(out);

	for (size_t i = 0; i < n_entries; i++)
		entries[i] =
		        (struct signature){"k", "k", parameters, 2, types, 3, .value_bytes = 12};
	program_encode(out, &(struct program){.log = "", .entries = entries, n_entries});
	wire_end_span(out, begun);
	free(entries);
}

bool fake_answer(struct child *child, const struct error *err)
{
	struct bytes body = {0};

	if (!catch_up(child) || !child->owed.size)
		return false;

	enum message_type type = (unsigned char)*child->owed.data;
	bytes_drop_front(&child->owed, 1);
	wire_put_error(&body, err);
	if (type == MESSAGE_DEVICES)
		WIRE_PUT_ARRAY(&body, &model_devices[child->api == api_names[API_VULKAN]], 1);
	if (type == MESSAGE_COMPILED) {
		wire_put_string(&body, "");
		put_program(&body, child->n_entries);
		wire_put_number(&body, false);
	}
	fake_send(child, type, bytes_span(&body));
	bytes_free(&body);
	return true;
}

static void drop_run(struct child *child, struct fake_run *run)
{
	DL_DELETE(child->runs, run);
	arena_free(&run->arena);
	free(run);
}

static void check_run(const struct child *child, const struct plan *plan,
                      const struct plan_run *run)
{
	assert(run->n_values == plan->n_values && run->n_buffers <= plan->n_buffers);
	for (size_t i = 0; i < plan->n_kernels; i++)
		assert(find_id(child, PROGRAM_ID(plan->kernels[i].program)));
	for (size_t i = 0; i < run->n_buffers; i++) {
		const struct plan_buffer *buffer = &plan->buffers[i];
		const struct run_buffer *own = &run->buffers[i];

		if (buffer->source == SOURCE_VAR)
			assert(own->from + buffer->size <= run->data.size);
		if (buffer->source == SOURCE_REGION || buffer->source == SOURCE_KEPT)
			assert(find_id(child, own->from));
		assert(buffer->output != OUTPUT_REGION || find_id(child, own->to));
		assert(buffer->is_kept == (own->keep != 0));
	}
}

static void move_run(struct child *child, struct fake_run *run, enum ticket_state state)
{
	if (!window_move(child->peer->window, run->run.ticket, run->state, state))
		abort();
	if (run->state == TICKET_OFFERED)
		check_run(child, &run->plan, &run->run);
	run->state = state;
}

/* Drops the runs that the daemon has withdrawn, or is about to. */
static struct fake_run *wanted_runs(struct child *child)
{
	struct fake_run *run;
	struct fake_run *next;

	if (!catch_up(child))
		return NULL;
	DL_FOREACH_SAFE (child->runs, run, next)
		if (run->state == TICKET_OFFERED &&
		    (run->run.n_failures != child->n_failures ||
		     !window_has(child->peer->window, run->run.ticket, TICKET_OFFERED)))
			drop_run(child, run);
	return child->runs;
}

bool fake_start(struct child *child)
{
	struct fake_run *run = wanted_runs(child);

	if (run && run->state == TICKET_OFFERED)
		move_run(child, run, TICKET_STARTED);
	return run;
}

static bool may_batch(const struct fake_run *run)
{
	for (size_t i = 0; i < run->run.n_buffers; i++) {
		const struct plan_buffer *buffer = &run->plan.buffers[i];

		if (buffer->source == SOURCE_REGION || buffer->source == SOURCE_KEPT ||
		    buffer->output == OUTPUT_REGION || buffer->is_kept)
			return false;
	}
	return run->state == TICKET_OFFERED && !run->run.is_alone;
}

void fake_start_batch(struct child *child)
{
	for (struct fake_run *run = wanted_runs(child); run && may_batch(run); run = run->next)
		move_run(child, run, TICKET_BATCHED);
}

static void commit(struct child *child, struct fake_run *run, struct bytes *outputs)
{
	move_run(child, run, TICKET_COMMITTED);
	for (size_t i = 0; i < run->run.n_buffers; i++) {
		const struct plan_buffer *buffer = &run->plan.buffers[i];

		/* A test has no use for more, and the daemon must refuse too few. */
		if (output_is_inline(buffer->output))
			bytes_append_zeros(outputs, MIN(buffer->size, 256 * KIB));
		if (buffer->is_kept)
			note_id(child, run->run.buffers[i].keep, true);
		if (buffer->is_exported)
			bytes_append_zeros(outputs, sizeof(struct export_layout));
		if ((buffer->is_kept && buffer->is_readonly) ||
		    (buffer->is_exported && !buffer->is_shared)) {
			int fd = memfd_create("kept", MFD_CLOEXEC);

			link_send_descriptor(child->peer, fd);
			close(fd);
		}
	}
}

bool fake_finish(struct child *child, struct outcome outcome)
{
	struct bytes outputs = {0};
	struct bytes body = {0};

	if (!fake_start(child))
		return false;
	if (outcome.succeeded)
		commit(child, child->runs, &outputs);
	child->n_failures += !outcome.succeeded;
	outcome.ticket = child->runs->run.ticket;
	outcome.outputs = bytes_span(&outputs);
	drop_run(child, child->runs);
	outcome_encode(&body, &outcome);
	fake_send(child, MESSAGE_OUTCOME, bytes_span(&body));
	bytes_free(&body);
	bytes_free(&outputs);
	return true;
}

void fake_exit(struct child *child, int signal)
{
	child_kill(child);
	DL_DELETE(fake_children, child);
	child->events->exited(child->owner, 0, signal);
	while (child->runs)
		drop_run(child, child->runs);
	link_destroy(child->link);
	link_destroy(child->peer);
	bytes_free(&child->owed);
	bytes_free(&child->plan);
	bytes_free(&child->ids);
	free(child);
}

struct child *child_spawn(UNUSED struct supervisor *supervisor, const char *name,
                          const char *argument, const struct child_events *events, void *owner,
                          struct error *err)
{
	struct child *child = allocate(sizeof(*child));
	int socket;
	int memory;

	*child = (struct child){events, owner, .link = link_create(&socket, &memory, err)};
	if (!child->link || !(child->peer = link_join(socket, memory, err)))
		abort();
	if (!strcmp(name, "gpud-runner")) {
		child->api = argument;
		bytes_append(&child->owed, &(char){MESSAGE_DEVICES}, 1);
	}
	DL_APPEND(fake_children, child);
	return child;
}

void child_poll(struct child *child)
{
	struct message message;

	while (!child->is_killed && channel_has_input(&child->link->channel))
		if (channel_receive(&child->link->channel, GIB, &message) == CHANNEL_MESSAGE &&
		    !child->events->message(child->owner, message))
			child_kill(child);
}

void child_post(struct child *child, enum message_type type, struct span head, struct span body)
{
	channel_send(&child->link->channel, type, head, body);
}

void child_lend(struct child *child, enum message_type type, struct span head, struct span body)
{
	channel_lend(&child->link->channel, type, head, body);
}

void child_recall(struct child *child, struct span body)
{
	if (!child->is_killed)
		channel_recall(&child->link->channel, body);
}

void child_kill(struct child *child)
{
	child->is_killed = true;
}

struct link *child_link(const struct child *child)
{
	return child->link;
}

int child_pid(UNUSED const struct child *child)
{
	return 0;
}

char *child_describe_exit(UNUSED int status, int signal)
{
	return string_format("was ended by signal %d", signal);
}

void disk_cache_init(UNUSED struct disk_cache *cache, UNUSED const char *folder,
                     UNUSED uint64_t max_bytes)
{
}

bool disk_cache_read(UNUSED const struct disk_cache *cache, UNUSED const struct program_key *key,
                     UNUSED struct bytes *program)
{
	return false;
}

void disk_cache_write(UNUSED struct disk_cache *cache, UNUSED const struct program_key *key,
                      UNUSED struct span program)
{
}
