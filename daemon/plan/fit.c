#include "daemon/plan/fit.h"

#include <inttypes.h>

#include "protocol/suggest.h"

enum { MAX_LANES = 4, WIDE_LOAD_BYTES = 16 };

struct fit {
	const struct buffer_spec *buffer;
	uint64_t offset; /* in bytes */
	const struct type *types;
	bool is_variable;
	bool may_be_short;
	struct error *err;
};

uint32_t dtypes_like(enum dtype dtype)
{
	return dtype_class(dtype) == DTYPE_CLASS_FLOAT ? BIT(dtype)
	                                               : integer_dtypes(dtype_size(dtype));
}

void dtypes_print(struct bytes *out, uint32_t dtypes)
{
	const char *separator = "";

	for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
		if (dtypes & BIT(dtype)) {
			bytes_printf(out, "%s%s", separator, dtype_names[dtype]);
			separator = " or ";
		}
	}
}

static bool has_one_width(const struct type *type, size_t width)
{
	for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
		if (type->dtypes & BIT(dtype) && dtype_size(dtype) != width)
			return false;
	return true;
}

/* What is left once all arrays are taken off. */
static const struct type *innermost(const struct fit *fit, const struct type *type)
{
	while (type->kind == TYPE_ARRAY)
		type = &fit->types[type->inner];
	return type;
}

/* A parameter of plain numbers takes exactly their dtype. No dtype describes a struct, so that also
 * takes raw bytes and integers of the other sign, and so does a variable. */
static bool is_exact(const struct fit *fit, const struct type *target)
{
	return !fit->is_variable && innermost(fit, target)->kind == TYPE_SCALAR;
}

static bool is_raw(const struct fit *fit, const struct type *target)
{
	return fit->buffer->dtype == DTYPE_UINT8 && !is_exact(fit, target) &&
	       !has_one_width(target, 1);
}

static bool dtype_fits(const struct fit *fit, const struct type *target)
{
	enum dtype dtype = fit->buffer->dtype;
	const struct type *element = innermost(fit, target);
	struct bytes wanted = {0};

	if (!(target->dtypes & BIT(dtype)) &&
	    (is_exact(fit, target) ||
	     !(target->dtypes & dtypes_like(dtype) || is_raw(fit, target)))) {
		dtypes_print(&wanted, target->dtypes);
		error_format(fit->err, ERR_INVALID, "it takes %s elements, but \"%s\" holds %s",
		             bytes_string(&wanted), fit->buffer->name, dtype_names[dtype]);
		bytes_free(&wanted);
		return false;
	}
	return element->kind != TYPE_OPAQUE || element == target ||
	       element->size % dtype_size(dtype) == 0 ||
	       error_set(fit->err, ERR_INVALID,
	                 "its elements have %u bytes, but \"%s\" holds %s, which has %zu",
	                 element->size, fit->buffer->name, dtype_names[dtype], dtype_size(dtype));
}

/* The innermost array that pads its elements, or NULL. */
static const struct type *find_padding(const struct fit *fit, const struct type *type)
{
	const struct type *found = NULL;

	for (; type->kind == TYPE_ARRAY; type = &fit->types[type->inner])
		if (type->stride > fit->types[type->inner].data_size)
			found = type;
	return found;
}

static uint64_t least_size(const struct type *target)
{
	return target->size ? (uint64_t)target->offset + target->size : 0;
}

bool null_fits(const struct type *target, struct error *err)
{
	return !least_size(target) ||
	       error_set(err, ERR_INVALID, "it takes at least %" PRIu64 " bytes, but null has 0",
	                 least_size(target));
}

static bool size_fits(const struct fit *fit, const struct type *target)
{
	uint64_t size = fit->buffer->size - fit->offset;
	uint64_t least = least_size(target);

	/* An array of open length may be empty, but cannot have less than one element. */
	if (target->kind == TYPE_ARRAY && !target->count && size)
		least = (uint64_t)target->offset + target->stride;
	if (size >= least || fit->may_be_short)
		return true;

	const struct type *padded = find_padding(fit, target);
	error_format(fit->err, ERR_INVALID,
	             "it takes at least %" PRIu64 " bytes, but \"%s\" has %" PRIu64 "%s", least,
	             fit->buffer->name, size, fit->offset ? " after the offset" : "");
	if (padded)
		error_format_prefix(fit->err, "its elements have a %u-byte stride, so ",
		                    padded->stride);
	return false;
}

static const struct type *last_member(const struct fit *fit, const struct type *type)
{
	return type->kind == TYPE_STRUCT && type->count ? &fit->types[type->inner + type->count - 1]
	                                                : NULL;
}

/* A number, or a few that a kernel loads at once. Those often come from an array of any shape. */
static bool is_vector(const struct fit *fit, const struct type *type)
{
	bool is_wide = type->align >= WIDE_LOAD_BYTES || type->align == type->size;

	while (type->kind == TYPE_STRUCT && type->count == 1)
		type = last_member(fit, type);
	if (type->kind == TYPE_ARRAY)
		return fit->types[type->inner].kind == TYPE_SCALAR &&
		       (is_wide || type->count <= MAX_LANES);
	return type->kind != TYPE_STRUCT &&
	       (type->kind != TYPE_OPAQUE || type->align == type->size);
}

/* Whether some of the buffer's last dimensions together have this many bytes. */
static bool has_rows_of(const struct buffer_spec *buffer, uint64_t size)
{
	uint64_t row = dtype_size(buffer->dtype);

	for (size_t axis = buffer->shape.rank; axis-- > 0 && row < size;)
		row *= buffer->shape.sides[axis];
	return row == size;
}

/* Data with another stride is misread with no fault, so the buffer's last dimension must agree with
 * the array's elements. If those are padded, it must also rule out that the data is packed. */
static bool rows_fit(const struct fit *fit, const struct type *array)
{
	const struct buffer_spec *buffer = fit->buffer;
	const struct type *element = &fit->types[array->inner];
	uint64_t width = dtype_size(buffer->dtype);
	uint64_t row =
	        width * (buffer->shape.rank ? buffer->shape.sides[buffer->shape.rank - 1] : 1);
	uint64_t stride = array->stride;
	uint64_t packed = element->data_size;
	bool is_padded = packed && packed < stride && has_one_width(element, width);
	bool fits;

	if (is_padded && row >= stride)
		fits = row == stride || (row % stride == 0 && row % packed != 0);
	else if (is_vector(fit, element))
		fits = !is_padded && !(MIN(row, stride) == 3 * width &&
		                       MAX(row, stride) == 4 * width && buffer->shape.rank > 1);
	else if (row >= stride)
		fits = row % stride == 0 || buffer->shape.rank <= 1;
	else if (stride % row != 0)
		fits = false;
	else if (element->kind == TYPE_ARRAY &&
	         (uint64_t)element->count * element->stride == stride)
		return rows_fit(fit, element);
	else
		fits = !is_padded || packed % row != 0 || has_rows_of(buffer, stride);
	return fits || error_set(fit->err, ERR_INVALID,
	                         "its elements have a %" PRIu64 "-byte stride, but \"%s\" has the "
	                         "shape %s; give it a last dimension of %" PRIu64,
	                         stride, buffer->name, shape_text(buffer->shape).text,
	                         howmany(stride, width));
}

static bool ends_open(const struct fit *fit, const struct type *type)
{
	return last_member(fit, type) && !last_member(fit, type)->size;
}

/* Checks the array that takes up the rest of the buffer, if there is one. */
static bool stride_fits(const struct fit *fit, const struct type *type)
{
	uint64_t start = type->offset;

	while (ends_open(fit, type) || (type->kind == TYPE_STRUCT && type->count == 1)) {
		type = last_member(fit, type);
		start += type->offset;
	}
	/* A pointer to a struct with a flexible array member refers to just one. */
	if (type->kind != TYPE_ARRAY || !type->stride || ends_open(fit, &fit->types[type->inner]) ||
	    fit->buffer->size - fit->offset <= start)
		return true;

	uint64_t size = fit->buffer->size - fit->offset - start;
	bool is_flat = fit->buffer->shape.rank <= 1;
	bool is_filled = type->count && size >= type->size;

	if (is_flat && is_filled && size <= (uint64_t)type->count * type->stride)
		return true;
	/* After a header, the rows of a buffer need not line up with the elements. */
	if ((is_flat ? !start : start % type->stride == 0) && !rows_fit(fit, type))
		return false;
	/* With an offset, the buffer may well hold other things after the array. */
	return is_filled || fit->offset || size % type->stride == 0 ||
	       error_set(fit->err, ERR_INVALID,
	                 "its elements have a %u-byte stride, but \"%s\" has %" PRIu64
	                 " bytes for them, which ends inside one",
	                 type->stride, fit->buffer->name, size);
}

static bool type_fits(const struct fit *fit, const struct type *target)
{
	return dtype_fits(fit, target) && size_fits(fit, target) &&
	       (is_raw(fit, target) || stride_fits(fit, target));
}

bool buffer_fits(const struct buffer_spec *buffer, uint64_t offset, const struct type *types,
                 const struct type *target, struct error *err)
{
	if (offset % target->align)
		return error_set(err, ERR_INVALID,
		                 "the offset into \"%s\" is %" PRIu64
		                 " bytes, which is not a multiple of the type's alignment, %u",
		                 buffer->name, offset, target->align);
	return type_fits(&(struct fit){buffer, offset, types, .err = err}, target);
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

bool variable_fits(const struct program *program, const char *name, int way,
                   const struct buffer_spec *buffer, uint32_t *index, struct error *err)
{
	size_t matches = program_find_variable(program, name, index);

	if (matches != 1)
		return refuse_variable(program, name, matches, err);

	const struct variable *variable = &program->variables[*index];
	struct fit fit = {buffer, .types = variable->types, .is_variable = true, .err = err};

	fit.may_be_short = way == COPY_GET || !variable->n_types || fit.types->kind == TYPE_ARRAY;
	bool fits = !variable->n_types || type_fits(&fit, variable->types);
	if (buffer->size <= variable->size)
		return fits;
	/* A wrong dtype is often the reason for a wrong size, so both are told. */
	if (fits)
		error_format(err, ERR_INVALID, "a copy cannot go past its end");
	return error_prefix(err, "the variable has %" PRIu64 " bytes, but \"%s\" has %" PRIu64 "; ",
	                    variable->size, buffer->name, buffer->size);
}
