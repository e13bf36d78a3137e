/* Parts of kept buffers: views, and outputs that go into one. */
#include <inttypes.h>

#include "daemon/spec/parser.h"

bool buffers_share_kept(const struct buffer_spec *a, const struct buffer_spec *b)
{
	return buffer_lies_in_kept(a) && buffer_lies_in_kept(b) &&
	       !strcmp(a->from.name, b->from.name);
}

bool buffers_overlap(const struct buffer_spec *a, const struct buffer_spec *b)
{
	return buffers_share_kept(a, b) &&
	       MAX(a->from.offset, b->from.offset) <
	               MIN(a->from.offset + a->size, b->from.offset + b->size);
}

bool buffer_locate_kept(const struct buffer_spec *buffer, struct error *err)
{
	return error_locate(err, "buffers.%s.%s", buffer->name,
	                    buffer->origin == IMPLIED_BY_OUTPUT ? "output" : "from");
}

size_t views_count_implied(const cJSON *buffers)
{
	const cJSON *buffer;
	size_t count = 0;

	cJSON_ArrayForEach (buffer, buffers)
		count += (json_get(buffer, "from") && json_get(buffer, "byte_offset")) +
		         (json_get(json_get(buffer, "output"), "kept") != NULL);
	return count;
}

static size_t imply(struct job_spec *job, size_t n_stated, const struct buffer_spec *wanted)
{
	for (size_t i = n_stated; i < job->n_buffers; i++) {
		const struct buffer_spec *known = &job->buffers[i];

		if (known->origin == wanted->origin && known->is_readonly == wanted->is_readonly &&
		    buffers_share_kept(known, wanted))
			return i;
	}
	job->buffers[job->n_buffers] = *wanted;
	return job->n_buffers++;
}

void views_add_implied(struct job_spec *job)
{
	size_t n_stated = job->n_buffers;

	for (struct buffer_spec *buffer = job->buffers; buffer < job->buffers + n_stated;
	     buffer++) {
		if (buffer->source == SOURCE_VIEW)
			buffer->whole =
			        imply(job, n_stated,
			              &(struct buffer_spec){buffer->name, .source = SOURCE_KEPT,
			                                    .from.name = buffer->from.name,
			                                    .is_readonly = buffer->is_readonly,
			                                    .origin = IMPLIED_BY_VIEW});
		if (buffer->output == OUTPUT_KEPT)
			buffer->target =
			        imply(job, n_stated,
			              &(struct buffer_spec){buffer->name, .source = SOURCE_KEPT,
			                                    .from.name = buffer->to.name,
			                                    .origin = IMPLIED_BY_OUTPUT});
	}
}

static bool has_dtype_of(const struct buffer_spec *part, const struct buffer_spec *whole,
                         struct error *err)
{
	return part->dtype == whole->dtype ||
	       error_set(err, ERR_INVALID, "\"%s\" has the dtype %s, but \"%s\" is kept as %s",
	                 part->name, dtype_names[part->dtype], whole->from.name,
	                 dtype_names[whole->dtype]);
}

void view_follow_whole(const struct job_spec *job, struct buffer_spec *view)
{
	const struct buffer_spec *whole = &job->buffers[view->whole];

	view->is_readonly = whole->is_readonly;
	if (!view->has_dtype)
		view->dtype = whole->dtype;
	view->has_dtype = true;
}

static bool is_part_of(const struct buffer_spec *part, uint64_t offset,
                       const struct buffer_spec *whole, struct error *err)
{
	if (!has_dtype_of(part, whole, err))
		return false;
	if (offset % dtype_size(whole->dtype))
		return error_set(err, ERR_INVALID,
		                 "byte %" PRIu64 " is inside an element of \"%s\", which holds %s",
		                 offset, whole->from.name, dtype_names[whole->dtype]);
	return offset + part->size <= whole->size ||
	       error_set(err, ERR_INVALID,
	                 "\"%s\" has %" PRIu64 " bytes, and the buffer needs %" PRIu64
	                 " from byte %" PRIu64 " on",
	                 whole->from.name, whole->size, part->size, offset);
}

/* Outputs hold what the steps left. A view can be copied first, but all of a buffer is not. */
static bool may_be_target(const struct job_spec *job, const struct buffer_spec *target,
                          struct error *err)
{
	if (target->is_readonly)
		return error_set(err, ERR_FAULT, "the job would write \"%s\", which is read-only",
		                 target->from.name);
	for (const struct buffer_spec *other = job->buffers; other < job->buffers + job->n_buffers;
	     other++)
		if (other->source == SOURCE_KEPT && other->output != OUTPUT_NONE &&
		    buffers_share_kept(other, target))
			return error_set(
			        err, ERR_INVALID,
			        "all of \"%s\" is the output of \"%s\", so no output of the "
			        "same job can go into it",
			        target->from.name, other->name);
	return true;
}

bool views_check(const struct job_spec *job, const struct buffer_spec *buffer, struct error *err)
{
	const struct buffer_spec *target = &job->buffers[buffer->target];

	if (buffer->source == SOURCE_VIEW &&
	    !is_part_of(buffer, buffer->from.offset, &job->buffers[buffer->whole], err))
		return error_locate(err, "buffers.%s.from", buffer->name);
	if (buffer->output == OUTPUT_KEPT && !(may_be_target(job, target, err) &&
	                                       is_part_of(buffer, buffer->to.offset, target, err)))
		return error_locate(err, "buffers.%s.output", buffer->name);
	return true;
}
