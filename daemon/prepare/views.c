#include "daemon/prepare/views.h"

#include <stdlib.h>

/* Kernels and descriptors may count on a buffer's start being aligned. Some devices round a
 * descriptor's length up. These suit all, so a job behaves alike everywhere. */
enum { START_ALIGNMENT = 256, LENGTH_ALIGNMENT = 16 };

/* Only a copy has guard zones of its own. Up to this size it costs a few microseconds. */
#define MAX_GUARDED_BYTES MIB

static bool has_views(const struct job_spec *job)
{
	for (size_t i = 0; i < job->n_buffers; i++)
		if (job->buffers[i].source == SOURCE_VIEW)
			return true;
	return false;
}

static bool either_is_view(const struct buffer_spec *a, const struct buffer_spec *b)
{
	return a->source == SOURCE_VIEW || b->source == SOURCE_VIEW;
}

static size_t find_twin(const struct job_spec *job, size_t index)
{
	const struct buffer_spec *buffer = &job->buffers[index];

	for (size_t i = 0; i < index; i++) {
		const struct buffer_spec *other = &job->buffers[i];

		if (either_is_view(buffer, other) && other->from.offset == buffer->from.offset &&
		    other->size == buffer->size && buffers_share_kept(buffer, other))
			return i;
	}
	return index;
}

void views_merge(const struct job_spec *job, struct plan_binding *bindings, size_t n_bindings)
{
	if (!has_views(job))
		return;

	size_t *twins = allocate(job->n_buffers * sizeof(*twins));
	for (size_t i = 0; i < job->n_buffers; i++) {
		size_t twin = find_twin(job, i);

		twins[i] = twin == i ? i : twins[twin];
	}
	for (size_t i = 0; i < n_bindings; i++)
		if (bindings[i].buffer < job->n_buffers)
			bindings[i].buffer = twins[bindings[i].buffer];
	free(twins);
}

/* A copy would miss what is written through the other buffer. */
static bool check_overlaps(const struct job_spec *job, const struct plan_buffer *buffers,
                           size_t view, struct error *err)
{
	for (size_t i = 0; buffers[view].is_bound && i < job->n_buffers; i++) {
		if (i == view || !buffers[i].is_bound ||
		    !(buffers[i].is_written || buffers[view].is_written) ||
		    !buffers_overlap(&job->buffers[view], &job->buffers[i]))
			continue;
		error_format(
		        err, ERR_INVALID,
		        "this view overlaps \"%s\", and a step may write one of the two; use two "
		        "jobs or, if both are only read, declare them const or readonly",
		        job->buffers[i].name);
		return error_locate(err, "buffers.%s", job->buffers[view].name);
	}
	return true;
}

static bool is_overwritten(const struct job_spec *job, const struct buffer_spec *view)
{
	for (size_t i = 0; i < job->n_buffers; i++)
		if (job->buffers[i].origin == IMPLIED_BY_OUTPUT &&
		    buffers_share_kept(&job->buffers[i], view))
			return true;
	return false;
}

static bool works_in_place(const struct job_spec *job, const struct buffer_spec *view,
                           const struct plan_buffer *planned)
{
	bool has_output = view->output != OUTPUT_NONE;
	bool ends_with_whole = view->from.offset + view->size == job->buffers[view->whole].size;

	if (planned->is_kept || (has_output && is_overwritten(job, view)))
		return false;
	/* A small output comes back soonest with the job's other small buffers. */
	if (!planned->is_bound)
		return !has_output || view->output == OUTPUT_KEPT || view->size > MAX_SMALL_BYTES;
	if (job->guard == GUARD_ALL || (job->guard == GUARD_POINTERS && planned->is_exposed &&
	                                view->size <= MAX_GUARDED_BYTES))
		return false;
	return view->from.offset % START_ALIGNMENT == 0 &&
	       (view->size % LENGTH_ALIGNMENT == 0 || ends_with_whole);
}

bool views_bind(const struct job_spec *job, struct plan_buffer *buffers, struct error *err)
{
	for (size_t i = 0; i < job->n_buffers; i++) {
		struct plan_buffer *view = &buffers[i];

		if (view->source != SOURCE_VIEW)
			continue;
		if (!check_overlaps(job, buffers, i, err))
			return false;
		view->is_in_place = works_in_place(job, &job->buffers[i], view);
		view->is_readonly &=
		        view->is_bound || view->is_kept; /* or it needs no protection */
		buffers[view->whole].is_written |= view->is_written;
		buffers[view->whole].is_exposed |= view->is_exposed && view->is_in_place;
	}
	return true;
}
