#include "daemon/jobs/effects.h"

#include <fcntl.h>

#include "daemon/jobs/data.h"
#include "daemon/names/kept.h"
#include "daemon/names/regions.h"

static bool has_plan(const struct run *run)
{
	return run->prepared && run->prepared->id;
}

static bool steps_may_write(const struct run *run, size_t index)
{
	const struct plan_buffer *planned = &run->prepared->plan.buffers[index];

	return planned->is_written || (run->may_have_written_const && planned->is_exposed);
}

/* Until there is a plan, any step may write any buffer. */
static bool may_write(const struct run *run, size_t index)
{
	const struct buffer_spec *buffer = &run->spec->buffers[index];

	if (buffer->source != SOURCE_KEPT || buffer->is_readonly)
		return false;
	if (!has_plan(run) || buffer->origin == IMPLIED_BY_OUTPUT)
		return (run->spec->n_steps || buffer->origin == IMPLIED_BY_OUTPUT) &&
		       !(run->call->locks.count &&
		         run_find(run, NAME_KEPT, &buffer->from)->is_readonly);
	return steps_may_write(run, index);
}

static bool may_write_input(const struct run *run, size_t index)
{
	const struct buffer_spec *buffer = &run->spec->buffers[index];

	return buffer->source == SOURCE_REGION && buffer->wants_in_place && !buffer->is_readonly &&
	       !buffer->keep.name &&
	       (has_plan(run) ? steps_may_write(run, index) : run->spec->n_steps);
}

/* A job that fails early may not know the size yet. */
static struct range range_from(uint64_t start, const struct buffer_spec *buffer)
{
	uint64_t size;
	bool is_known = buffer->has_dtype && buffer->has_shape &&
	                shape_size(buffer->shape, buffer->dtype, &size);

	return (struct range){start, is_known ? start + size : ALL_BYTES.end};
}

/* Calls `visit` with each part of a region or kept buffer that the job writes if it succeeds. */
static void visit_writes(const struct run *run,
                         void (*visit)(const struct call *call, struct name *name,
                                       struct range range))
{
	for (size_t i = 0; i < run->spec->n_buffers; i++) {
		const struct buffer_spec *buffer = &run->spec->buffers[i];

		if (buffer->output == OUTPUT_REGION)
			visit(run->call, run_find(run, NAME_REGION, &buffer->to),
			      range_from(buffer->to.offset, buffer));
		if (may_write_input(run, i))
			visit(run->call, run_find(run, NAME_REGION, &buffer->from),
			      range_from(buffer->from.offset, buffer));
		if (buffer->keep.name)
			visit(run->call, run_find(run, NAME_KEPT, &buffer->keep), ALL_BYTES);
		if (may_write(run, i))
			visit(run->call, run_find(run, NAME_KEPT, &buffer->from), ALL_BYTES);
	}
}

static void note_write(UNUSED const struct call *call, struct name *name, UNUSED struct range range)
{
	if (name->region)
		name->region->written_at = monotonic_ns();
}

static void clear_marks(const struct call *call, struct name *name, struct range range)
{
	marks_clear(&name->marks, call->blankets.contents, range);
}

static void add_mark(const struct call *call, struct name *name, struct range range)
{
	if (name->region || name->kept)
		marks_add(&name->marks, range, call->error);
}

void effects_mark(const struct run *run)
{
	if (!run->call->marks_all)
		visit_writes(run, add_mark);
	if (run->has_launched)
		visit_writes(run, note_write);
}

static bool passes_descriptor(const struct buffer_spec *buffer)
{
	return (buffer_is_newly_kept(buffer) && buffer->is_readonly) ||
	       (buffer->is_exported && !buffer->is_shared);
}

/* Sets one for each buffer, or -1. */
static bool take_descriptors(const struct run *run, struct runner *runner, int *fds,
                             struct error *err)
{
	struct user *user = run->call->connection->user;
	bool has_all = true;

	for (size_t i = 0; i < run->spec->n_buffers; i++) {
		bool is_passed = passes_descriptor(&run->spec->buffers[i]);

		fds[i] = is_passed ? link_take_descriptor(child_link(runner->child)) : -1;
		user->n_passed += fds[i] >= 0;
		has_all &= !is_passed || fds[i] >= 0;
	}
	return has_all ||
	       error_set(err, ERR_INTERNAL, "the daemon did not get a kept buffer's descriptor");
}

/* Frees what the runner has kept for a run that fails after all. */
static void discard_kept(const struct run *run, struct runner *runner, const int *fds)
{
	for (size_t i = 0; i < run->spec->n_buffers; i++) {
		const struct buffer_spec *buffer = &run->spec->buffers[i];

		user_close_passed(run->call->connection->user, fds[i]);
		if (buffer_is_newly_kept(buffer) && !buffer->is_readonly)
			runner_forget_kept(runner, run->buffers[i].keep);
	}
}

/* All buffers leave their old names before any takes a new one, so two may swap. */
static void name_kept(struct run *run, struct runner *runner, const int *fds)
{
	const struct job_spec *spec = run->spec;
	struct kept **kept = ARENA_NEW(&run->call->arena, struct kept *, spec->n_buffers);

	for (size_t i = 0; i < spec->n_buffers; i++) {
		const struct buffer_spec *buffer = &spec->buffers[i];
		struct name *from = buffer->keep.name && buffer->source == SOURCE_KEPT
		                            ? run_find(run, NAME_KEPT, &buffer->from)
		                            : NULL;

		if (buffer_is_newly_kept(buffer)) {
			kept[i] = kept_create(runner, run->call->connection->user, buffer,
			                      run->buffers[i].keep, fds[i]);
			if (from)
				kept_drop(from);
		} else if (from) {
			kept[i] = from->kept;
			kept_unname(kept[i]);
		}
	}
	for (size_t i = 0; i < spec->n_buffers; i++)
		if (kept[i])
			kept_name(kept[i], run_find(run, NAME_KEPT, &spec->buffers[i].keep),
			          &spec->buffers[i]);
}

/* The daemon has a read-only buffer's descriptor already. */
static bool export(struct run *run, int *fd, struct error *err)
{
	struct connection *connection = run->call->connection;
	const struct buffer_spec *buffer = run_exported(run);

	if (buffer->is_shared) {
		*fd = fcntl(run_find(run, NAME_KEPT, &buffer->from)->kept->fd, F_DUPFD_CLOEXEC, 0);
		if (*fd < 0)
			return error_set(err, ERR_BUSY,
			                 "the daemon has no room for the descriptor: %m");
		connection->user->n_passed++;
	}
	run->exported_fd = *fd;
	return connection_reserve_descriptor(connection, err);
}

bool effects_commit(struct run *run, struct runner *runner, struct error *err)
{
	if (!run->call->locks.count)
		return true;

	int *fds = ARENA_NEW(&run->call->arena, int, run->spec->n_buffers);
	if (!take_descriptors(run, runner, fds, err) || !data_check(run, err) ||
	    (run_exported(run) && !export(run, fds, err))) {
		discard_kept(run, runner, fds);
		return false;
	}
	name_kept(run, runner, fds);
	visit_writes(run, clear_marks);
	visit_writes(run, note_write);
	return true;
}

/* Outputs are written after the last step, so a step that fails leaves them alone. */
static bool may_have_changed(const struct run *run, size_t index)
{
	return may_write(run, index) &&
	       (run->spec->buffers[index].origin != IMPLIED_BY_OUTPUT || run->step == NOWHERE);
}

void effects_lose(struct run *run)
{
	const struct lock_set *set = &run->call->locks;

	data_unreserve(run);
	for (size_t i = 0; run->has_launched && i < run->spec->n_buffers; i++)
		if (may_have_changed(run, i))
			kept_lose(run_find(run, NAME_KEPT, &run->spec->buffers[i].from));
	for (size_t i = 0; set->count && i < run->parsed->uses.count; i++) {
		const struct name_use *use = &run->parsed->uses.list[i];
		struct name *name = names_find(&run->call->connection->names, use->kind, use->name);

		if (use->is_replaced && !name->kept)
			kept_lose(name);
	}
}

/* A list of names in an error's data. Without any, it is left out. */
struct name_list {
	struct bytes *out;
	const char *key;
	bool is_open;
};

static void list_name(struct name_list *list, const char *name)
{
	if (list->is_open)
		bytes_append_string(list->out, ",");
	else
		bytes_printf(list->out, ",\"%s\":[", list->key);
	list->is_open = true;
	json_print_string(list->out, name);
}

static void end_list(const struct name_list *list)
{
	bytes_append_string(list->out, list->is_open ? "]" : "");
}

static bool is_kept_under(const struct run *run, const struct name *name)
{
	const struct name_uses *uses = &run->parsed->uses;

	for (size_t i = 0; i < uses->count; i++)
		if (uses->list[i].is_replaced && !strcmp(uses->list[i].name, name->text))
			return true;
	return false;
}

/* Those that the job needed, and those that no error has told of yet. */
static void print_lost(const struct run *run, struct name_list list)
{
	struct names *names = &run->call->connection->names;
	const struct lock_set *set = &run->call->locks;

	for (size_t i = 0; i < set->count; i++) {
		const struct name *name = set->locks[i].name;

		if (name && name->is_lost && !name->is_newly_lost && !is_kept_under(run, name))
			list_name(&list, name->text);
	}
	/* A notification's error reaches nobody, so it leaves the news for the next one. */
	if (names->may_have_newly_lost && run->call->id) {
		for (struct name *name = names->tables[NAME_KEPT]; name; name = name->hh.next) {
			if (name->is_newly_lost)
				list_name(&list, name->text);
			name->is_newly_lost = false;
		}
		names->may_have_newly_lost = false;
	}
	end_list(&list);
}

static bool is_written_before(const struct run *run, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (buffers_share_kept(&run->spec->buffers[i], &run->spec->buffers[index]) &&
		    may_write(run, i))
			return true;
	return false;
}

static void print_unwritten(const struct run *run, struct name_list list)
{
	for (size_t i = 0; i < run->spec->n_buffers; i++) {
		const struct buffer_spec *buffer = &run->spec->buffers[i];
		const char *keep = buffer->keep.name;

		if (keep)
			list_name(&list, keep);
		if (may_write(run, i) && (!keep || strcmp(keep, buffer->from.name) != 0) &&
		    !is_written_before(run, i))
			list_name(&list, buffer->from.name);
	}
	end_list(&list);
}

void effects_print(const struct run *run, struct bytes *out)
{
	/* An early answer must not tell of what the jobs ahead of it are about to report. */
	if (run->state == RUN_ENDED)
		print_lost(run, (struct name_list){out, .key = "lost"});
	if (!run->call->marks_all)
		print_unwritten(run, (struct name_list){out, .key = "unwritten"});
}
