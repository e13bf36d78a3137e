#include "daemon/plan/fit.h"

#include <inttypes.h>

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
