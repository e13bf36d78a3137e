#include "daemon/runner/views.h"

static struct slice part_of(const struct job *job, const struct plan_buffer *view)
{
	return slice_part(job->buffers[view->whole].slice, view->from_offset, view->size);
}

void views_place(struct job *job)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &job->plan->buffers[i];

		if (buffer->source == SOURCE_VIEW && buffer->is_in_place)
			job->buffers[i].slice = part_of(job, buffer);
	}
}

static bool copy(const struct job *job, struct slice to, struct slice from, struct error *err)
{
	struct context *context = job->executor->context;

	return !from.size || context->backend->copy(context, to, from, err);
}

static bool is_copy(const struct plan_buffer *buffer)
{
	return buffer->source == SOURCE_VIEW && !buffer->is_in_place;
}

static bool fill_copies(const struct job *job, bool are_bound, struct error *err)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &job->plan->buffers[i];

		if (is_copy(buffer) && buffer->is_bound == are_bound &&
		    !copy(job, job->buffers[i].slice, part_of(job, buffer), err))
			return false;
	}
	return true;
}

bool views_load(const struct job *job, struct error *err)
{
	return fill_copies(job, true, err);
}

static bool return_copies(const struct job *job, struct error *err)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &job->plan->buffers[i];

		if (is_copy(buffer) && !buffer->is_readonly &&
		    (buffer->is_written || buffer->is_exposed) &&
		    !copy(job, part_of(job, buffer), job->buffers[i].slice, err))
			return false;
	}
	return true;
}

static bool write_outputs(const struct job *job, struct error *err)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &job->plan->buffers[i];
		struct slice target = job->buffers[buffer->target].slice;

		if (buffer->output == OUTPUT_KEPT &&
		    !copy(job, slice_part(target, buffer->to_offset, buffer->size),
		          job->buffers[i].slice, err))
			return false;
	}
	return true;
}

/* A view that no command takes is read only now, so that it shows what they have written. */
bool views_store(const struct job *job, struct error *err)
{
	return return_copies(job, err) && fill_copies(job, false, err) && write_outputs(job, err);
}
