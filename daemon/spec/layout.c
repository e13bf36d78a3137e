/* Dtypes and shapes that a job leaves to be worked out. */
#include <inttypes.h>

#include "daemon/spec/parser.h"

void buffer_follow_like(struct buffer_spec *buffer)
{
	struct buffer_spec *model = buffer->like;

	if (!model || (buffer->has_dtype && buffer->has_shape))
		return;
	buffer_follow_like(model);
	if (!buffer->has_dtype) {
		buffer->has_dtype = model->has_dtype;
		buffer->dtype = model->dtype;
	}
	if (!buffer->has_shape) {
		buffer->has_shape = model->has_shape;
		buffer->shape = model->shape;
	}
}

bool buffer_adopt_layout(struct buffer_spec *buffer, enum dtype dtype, struct shape shape,
                         struct error *err)
{
	uint64_t size;

	buffer_follow_like(buffer);
	if (buffer->has_dtype && buffer->dtype != dtype)
		return error_set(err, ERR_INVALID, "\"%s\" is declared as %s, but is to hold %s",
		                 buffer->name, dtype_names[buffer->dtype], dtype_names[dtype]);
	if (!shape_size(shape, dtype, &size))
		return error_set(err, ERR_INVALID, "the size of the shape %s overflows",
		                 shape_text(shape).text);
	if (buffer->has_shape && !shape_regroups(shape, buffer->shape, dtype))
		return error_set(
		        err, ERR_INVALID, "\"%s\" is declared with the shape %s, but is to hold %s",
		        buffer->name, shape_text(buffer->shape).text, shape_text(shape).text);
	if (!buffer->has_shape)
		buffer->shape = shape;
	buffer->dtype = dtype;
	buffer->has_dtype = buffer->has_shape = true;
	return true;
}

/* Flat contents fit any shape of their size, and nested ones only their own. */
bool buffer_adopt_data(struct buffer_spec *buffer, struct shape shape, uint64_t size,
                       struct error *err)
{
	uint64_t needed;

	if (!buffer->has_shape) {
		buffer->shape = shape;
		buffer->has_shape = true;
	} else if (shape.rank > 1 && !shape_equal(shape, buffer->shape)) {
		return error_set(err, ERR_INVALID,
		                 "the data has the shape %s, but the buffer has %s",
		                 shape_text(shape).text, shape_text(buffer->shape).text);
	} else if (shape_size(buffer->shape, buffer->dtype, &needed) && needed != size) {
		return error_set(err, ERR_INVALID,
		                 "the data has %" PRIu64 " elements, but the shape %s has %" PRIu64,
		                 size / dtype_size(buffer->dtype), shape_text(buffer->shape).text,
		                 needed / dtype_size(buffer->dtype));
	}
	return true;
}

static bool has_borrowed_shape(const struct buffer_spec *buffer)
{
	return buffer->like && buffer->like->shape.sides == buffer->shape.sides;
}

static bool fill_fits(const struct buffer_spec *buffer, struct error *err)
{
	uint64_t part;

	if (!number_store(&buffer->fill, buffer->dtype, &part, err))
		return false;
	return !buffer->imaginary ||
	       (dtype_takes_complex(buffer->dtype, err) &&
	        number_store(&buffer->imaginary->number, buffer->dtype, &part, err));
}

static bool settle_buffer(struct buffer_spec *buffer, struct error *err)
{
	const char *key = "";

	buffer_follow_like(buffer);
	if (!buffer->has_dtype) {
		error_format(err, ERR_INVALID, "a buffer needs `dtype`, or `like` to copy one");
	} else if (!buffer->has_shape) {
		error_format(err, ERR_INVALID, "a buffer needs `shape`, `like` or `data`");
	} else if (!shape_size(buffer->shape, buffer->dtype, &buffer->size)) {
		error_format(err, ERR_INVALID, "the size of the shape %s overflows",
		             shape_text(buffer->shape).text);
		key = has_borrowed_shape(buffer) ? ".like" : ".shape";
	} else if (buffer->source == SOURCE_FILL && !fill_fits(buffer, err)) {
		key = ".fill";
	} else {
		return true;
	}
	return error_locate(err, "buffers.%s%s", buffer->name, key);
}

static bool same_name(const struct named_data *a, const struct named_data *b)
{
	return a->name && b->name && !strcmp(a->name, b->name);
}

static bool share_memory(const struct buffer_spec *a, const struct buffer_spec *b)
{
	return a == b || (a->source == SOURCE_KEPT && b->source == SOURCE_KEPT &&
	                  same_name(&a->from, &b->from));
}

bool buffer_is_writable(const struct buffer_spec *buffer, struct error *err)
{
	return !buffer->is_readonly ||
	       error_set(err, ERR_FAULT, "the step would write \"%s\", which is read-only",
	                 buffer->name);
}

static bool refuse_overlap(struct error *err)
{
	return error_set(err, ERR_INVALID, "an op cannot write its result over an argument");
}

/* A view's extent may be known only from the op's result. */
static bool spares_arguments(const struct job_spec *job, const struct op_spec *op,
                             struct error *err)
{
	struct buffer_spec *out = &job->buffers[op->out];

	if (!settle_buffer(out, err))
		return false;
	for (size_t i = 0; i < op_arity(op->op); i++)
		if (buffers_overlap(&job->buffers[op->args[i]], out))
			return refuse_overlap(err);
	return true;
}

static bool settle_op(struct job_spec *job, struct step_spec *step, struct arena *arena,
                      struct error *err)
{
	struct buffer_spec *out = &job->buffers[step->op.out];
	struct layout args[ARRAY_LENGTH(step->op.args)];
	struct layout result;
	bool overlaps = false;

	for (size_t i = 0; i < op_arity(step->op.op); i++) {
		struct buffer_spec *buffer = &job->buffers[step->op.args[i]];

		if (!settle_buffer(buffer, err))
			return false;
		args[i] = (struct layout){buffer->dtype, buffer->shape};
		overlaps |= share_memory(buffer, out);
	}
	if (!op_infer(&step->op, args, arena, &result, err)) {
		job_locate_step(job, step->number, "", err);
		return false;
	}
	if (step->op.op == OP_COMPARE)
		return true;
	if (overlaps)
		refuse_overlap(err);
	else if (buffer_is_writable(out, err) &&
	         buffer_adopt_layout(out, result.dtype, result.shape, err) &&
	         (!buffer_lies_in_kept(out) || spares_arguments(job, &step->op, err)))
		return true;
	job_locate_step(job, step->number, ".out", err);
	return false;
}

static bool settle_steps(struct job_spec *job, const struct step_list *list, struct arena *arena,
                         struct error *err)
{
	for (struct step_spec *step = list->steps; step < list->steps + list->count; step++)
		if ((step->kind == STEP_OP && !settle_op(job, step, arena, err)) ||
		    (step->kind == STEP_LOOP && !settle_steps(job, &step->loop.body, arena, err)))
			return false;
	return true;
}

/* Two buffers must not end up in one place, nor one kept buffer under two names. */
static bool check_destinations(const struct buffer_spec *first, const struct buffer_spec *second,
                               struct error *err)
{
	if (same_name(&first->keep, &second->keep) ||
	    (share_memory(first, second) && first->keep.name && second->keep.name)) {
		error_format(err, ERR_INVALID, "this clashes with what \"%s\" keeps", first->name);
		return error_locate(err, "buffers.%s.keep", second->name);
	}
	if (share_memory(first, second) && first->is_readonly != second->is_readonly) {
		error_format(err, ERR_INVALID,
		             "this is the same kept buffer as \"%s\", so both are read-only or "
		             "neither is",
		             first->name);
		return error_locate(err, "buffers.%s", second->name);
	}
	if (first->output == second->output && same_name(&first->to, &second->to) &&
	    MAX(first->to.offset, second->to.offset) <
	            MIN(first->to.offset + first->size, second->to.offset + second->size)) {
		error_format(err, ERR_INVALID, "this overlaps the output of \"%s\"", first->name);
		return error_locate(err, "buffers.%s.output", second->name);
	}
	return true;
}

bool job_settle(struct job_spec *job, struct arena *arena, struct error *err)
{
	for (size_t i = 0; i < job->n_buffers; i++)
		if (job->buffers[i].source == SOURCE_VIEW)
			view_follow_whole(job, &job->buffers[i]);
	if (!settle_steps(job, &job->steps, arena, err))
		return false;
	for (size_t i = 0; i < job->n_buffers; i++) {
		struct buffer_spec *buffer = &job->buffers[i];

		if (!settle_buffer(buffer, err))
			return false;
		if (job->isolate &&
		    (buffer->keep.name || (buffer->source == SOURCE_KEPT && !buffer->is_shared))) {
			error_format(err, ERR_INVALID,
			             "an isolated job shares no memory that can change, so it has "
			             "no `keep`, "
			             "and takes only read-only buffers with `from`");
			return error_locate(err, "buffers.%s", buffer->name);
		}
		for (size_t j = 0; j < i && (buffer->keep.name || buffer->to.name ||
		                             buffer->source == SOURCE_KEPT);
		     j++)
			if (!check_destinations(&job->buffers[j], buffer, err))
				return false;
	}
	for (size_t i = 0; i < job->n_buffers; i++)
		if (!views_check(job, &job->buffers[i], err) ||
		    !in_place_check(job, &job->buffers[i], err))
			return false;
	return true;
}
