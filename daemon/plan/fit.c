#include "daemon/plan/fit.h"

#include <inttypes.h>

#include "protocol/suggest.h"

/* Data made for three components is misread as four and the other way round, with no fault. */
static bool groups_fit(const struct buffer_spec *buffer, uint64_t used, uint64_t stride,
                       struct error *err)
{
	uint64_t group = stride / dtype_size(buffer->dtype);
	uint64_t count = buffer->size / dtype_size(buffer->dtype);
	struct shape shape = buffer->shape;
	uint64_t last = shape.rank ? shape.sides[shape.rank - 1] : 1;
	bool fits = true;

	if (used < group && count)
		fits = last == group || (last % group == 0 && last % used != 0);
	else if (group == 4)
		fits = last != 3;
	else if (group == 3)
		fits = last != 4;
	return fits || error_set(err, ERR_INVALID,
	                         "its elements have a %" PRIu64 "-byte stride, but \"%s\" has the "
	                         "shape %s; give it a last dimension of %" PRIu64,
	                         stride, buffer->name, shape_text(shape).text, group);
}

bool buffer_fits(const struct buffer_spec *buffer, uint64_t offset, const struct type *types,
                 const struct type *target, struct error *err)
{
	if (offset % target->align)
		return error_set(err, ERR_INVALID,
		                 "the offset into \"%s\" is %" PRIu64
		                 " bytes, which is not a multiple of the type's alignment, %u",
		                 buffer->name, offset, target->align);
	if (target->kind == TYPE_STRUCT && buffer->size - offset < target->size)
		return error_set(err, ERR_INVALID,
		                 "it takes at least %u bytes, but \"%s\" has %" PRIu64,
		                 target->size, buffer->name, buffer->size - offset);

	/* The innermost array that pads its elements, or else the innermost vector. */
	uint64_t used = 1;
	uint64_t stride = 0;
	while (target->kind == TYPE_ARRAY) {
		const struct type *element = &types[target->inner];

		if (target->stride > element->size) {
			used = element->kind == TYPE_ARRAY ? MAX(element->count, 1) : 1;
			stride = target->stride;
		} else if (!stride && element->kind == TYPE_SCALAR && target->count) {
			used = target->count;
			stride = target->size;
		}
		target = element;
	}
	if (target->kind != TYPE_SCALAR)
		return true;
	if (target->dtype != buffer->dtype)
		return error_set(err, ERR_INVALID, "it takes %s elements, but \"%s\" holds %s",
		                 dtype_names[target->dtype], buffer->name,
		                 dtype_names[buffer->dtype]);
	return !stride || groups_fit(buffer, used, stride, err);
}

/* With no declared format, any channel will do that the shader sees as the type it declares. */
static bool channel_fits(const struct image_type *image, enum dtype dtype)
{
	if (image->channels)
		return dtype == image->dtype;
	if (dtype == DTYPE_BOOL || dtype == DTYPE_BFLOAT16 || dtype_size(dtype) > 4)
		return false;
	return image->is_integer ? dtype_class(dtype) == dtype_class(image->dtype)
	                         : dtype_class(dtype) == DTYPE_CLASS_FLOAT || dtype_size(dtype) < 4;
}

bool image_fits(const struct buffer_spec *buffer, const struct image_type *image,
                struct plan_binding *binding, struct error *err)
{
	static const char *const forms[] = {"", "width", "height, width", "depth, height, width"};
	struct shape shape = buffer->shape;
	uint64_t channels = shape.rank == image->rank + 1 ? shape.sides[image->rank] : 1;
	bool fits =
	        shape.rank - image->rank <= 1 && buffer->size &&
	        channel_fits(image, buffer->dtype) &&
	        (image->channels ? channels == image->channels : channels <= 4 && channels != 3);

	if (!fits)
		return error_set(err, ERR_INVALID, "it takes %s [%s, %u], but \"%s\" is %s %s%s",
		                 dtype_names[image->dtype], forms[image->rank],
		                 image->channels ? image->channels : 4, buffer->name,
		                 dtype_names[buffer->dtype], shape_text(shape).text,
		                 channels == 3 ? "; \"channels\": 4 pads an image's file" : "");
	for (size_t axis = 0; axis < 3; axis++)
		binding->extent[axis] =
		        axis < image->rank ? MIN(shape.sides[image->rank - 1 - axis], UINT32_MAX)
		                           : 1;
	binding->dtype = buffer->dtype;
	binding->channels = channels;
	return true;
}

static bool is_called(const struct variable *variable, const char *name, bool exactly)
{
	size_t length = strlen(variable->name);
	const char *tail = variable->name + length - MIN(strlen(name), length);

	return !strcmp(tail, name) && (tail == variable->name || (!exactly && tail[-1] == ':'));
}

static bool refuse_variable(const struct program *program, const char *name, size_t matches,
                            struct error *err)
{
	struct suggestion suggestion = {.typed = name};

	for (size_t i = 0; i < program->n_variables; i++)
		suggestion_consider(&suggestion, program->variables[i].name);
	return error_set(err, ERR_INVALID,
	                 "the code has %s __constant__ or __device__ variable \"%.64s\"%s%s",
	                 matches ? "more than one" : "no", name,
	                 suggestion.best ? "; the nearest is " : "",
	                 suggestion.best ? suggestion.best : "");
}

bool variable_fits(const struct program *program, const char *name,
                   const struct buffer_spec *buffer, uint32_t *index, struct error *err)
{
	size_t matches = 0;

	for (int exactly = 1; exactly >= 0 && !matches; exactly--)
		for (uint32_t i = 0; i < program->n_variables; i++)
			if (is_called(&program->variables[i], name, exactly) && !matches++)
				*index = i;
	if (matches != 1)
		return refuse_variable(program, name, matches, err);
	return buffer->size <= program->variables[*index].size ||
	       error_set(err, ERR_INVALID,
	                 "the variable has %" PRIu64 " bytes, but \"%s\" has %" PRIu64,
	                 program->variables[*index].size, buffer->name, buffer->size);
}
