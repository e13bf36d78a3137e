/* Dtypes and shapes that a job leaves to be worked out. */
#include "protocol/job/parser.h"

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
	uint64_t stated_size;
	uint64_t size;

	buffer_follow_like(buffer);
	if (buffer->has_dtype && buffer->dtype != dtype)
		return error_set(err, ERR_INVALID,
		                 "\"%s\" is declared as %s, but its contents are %s", buffer->name,
		                 dtype_names[buffer->dtype], dtype_names[dtype]);
	if (!shape_size(shape, dtype, &size))
		return error_set(err, ERR_INVALID, "the size of the shape %s overflows",
		                 shape_text(shape).text);
	if (buffer->has_shape &&
	    (!shape_size(buffer->shape, dtype, &stated_size) || stated_size != size))
		return error_set(err, ERR_INVALID,
		                 "\"%s\" is declared with the shape %s, but its contents have %s",
		                 buffer->name, shape_text(buffer->shape).text,
		                 shape_text(shape).text);
	if (!buffer->has_shape)
		buffer->shape = shape;
	buffer->dtype = dtype;
	buffer->has_dtype = buffer->has_shape = true;
	return true;
}

static bool settle_buffer(struct buffer_spec *buffer, struct error *err)
{
	const char *key = "";
	uint64_t element;

	buffer_follow_like(buffer);
	if (!buffer->has_dtype) {
		error_format(err, ERR_INVALID, "a buffer needs `dtype`, or `like` to copy one");
	} else if (!buffer->has_shape) {
		error_format(err, ERR_INVALID, "a buffer needs `shape`, `like` or `data`");
	} else if (!shape_size(buffer->shape, buffer->dtype, &buffer->size)) {
		error_format(err, ERR_INVALID, "the size of the shape %s overflows",
		             shape_text(buffer->shape).text);
		key = ".shape";
	} else if (buffer->source == SOURCE_FILL &&
	           !number_store(&buffer->fill, buffer->dtype, &element, err)) {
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

/* Two buffers must not end up in one place, nor one kept buffer under two names. */
static bool check_destinations(const struct buffer_spec *first, const struct buffer_spec *second,
                               struct error *err)
{
	bool share_memory = first->source == SOURCE_KEPT && second->source == SOURCE_KEPT &&
	                    same_name(&first->from, &second->from);

	if (same_name(&first->keep, &second->keep) ||
	    (share_memory && first->keep.name && second->keep.name)) {
		error_format(err, ERR_INVALID, "this clashes with what \"%s\" keeps", first->name);
		return error_locate(err, "buffers.%s.keep", second->name);
	}
	if (same_name(&first->to, &second->to) &&
	    MAX(first->to.offset, second->to.offset) <
	            MIN(first->to.offset + first->size, second->to.offset + second->size)) {
		error_format(err, ERR_INVALID, "this overlaps the output of \"%s\"", first->name);
		return error_locate(err, "buffers.%s.output", second->name);
	}
	return true;
}

bool job_settle(struct job_spec *job, struct error *err)
{
	for (size_t i = 0; i < job->n_buffers; i++) {
		struct buffer_spec *buffer = &job->buffers[i];

		if (!settle_buffer(buffer, err))
			return false;
		for (size_t j = 0; j < i && (buffer->keep.name || buffer->to.name); j++)
			if (!check_destinations(&job->buffers[j], buffer, err))
				return false;
	}
	return true;
}
