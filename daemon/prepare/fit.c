#include "daemon/prepare/fit.h"

#include <inttypes.h>

#include "base/suggest.h"

enum { WIDE_LOAD_BYTES = 16 };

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
	return dtype_is_integer(dtype) ? integer_dtypes(dtype_size(dtype)) : BIT(dtype);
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

/* A buffer holds CUDA's pointers, which refer to arrays, as uint64 numbers. */
static bool is_number(const struct fit *fit, const struct type *type)
{
	return type->kind == TYPE_SCALAR ||
	       (type->kind == TYPE_POINTER && fit->types[type->inner].kind == TYPE_ARRAY);
}

/* A parameter of plain numbers takes exactly their dtype. No dtype describes a struct, so that also
 * takes raw bytes and integers of the other sign, and so does a variable. */
static bool is_exact(const struct fit *fit, const struct type *target)
{
	return !fit->is_variable && is_number(fit, innermost(fit, target));
}

static bool is_raw(const struct fit *fit, const struct type *target)
{
	return fit->buffer->dtype == DTYPE_UINT8 && !is_exact(fit, target) &&
	       !has_one_width(target, 1);
}

static bool is_scalar_of(const struct type *type, enum dtype dtype)
{
	return type->kind == TYPE_SCALAR && type->dtype == dtype;
}

/* Such as float2, dvec2, float[2] or a struct of two floats. A float4 loads two at once. */
static bool is_pair_of(const struct fit *fit, const struct type *type, enum dtype part)
{
	const struct type *inner = &fit->types[type->inner];

	if (type->kind == TYPE_ARRAY)
		return (type->count == 2 || (type->is_vector && type->count == 4)) &&
		       is_scalar_of(inner, part) && type->stride == inner->size;
	if (type->kind == TYPE_STRUCT)
		return type->count == 2 && is_scalar_of(inner, part) &&
		       is_scalar_of(inner + 1, part) &&
		       inner[1].offset == inner->offset + inner->size;
	return type->kind == TYPE_OPAQUE && type->dtypes & BIT(part);
}

/* Not CUDA's fp8, fp6 and fp4 types, which take any integer of one byte, even bool. */
static bool is_byte(const struct type *type)
{
	return (type->kind == TYPE_SCALAR || type->kind == TYPE_OPAQUE) &&
	       type->dtypes & BIT(DTYPE_UINT8) && !(type->dtypes & BIT(DTYPE_BOOL));
}

/* Most code has no type for a complex number or an 8-bit float, and declares pairs of floats or
 * bytes instead. */
static bool has_stand_in(const struct fit *fit, const struct type *type)
{
	enum dtype dtype = fit->buffer->dtype;
	uint32_t n_inner = type->kind == TYPE_STRUCT ? type->count : type->kind == TYPE_ARRAY;

	if (dtype_is_float8(dtype) ? is_byte(type) : is_pair_of(fit, type, dtype_part(dtype)))
		return true;
	for (uint32_t i = 0; i < n_inner; i++)
		if (has_stand_in(fit, &fit->types[type->inner + i]))
			return true;
	return false;
}

static bool takes_dtype(const struct fit *fit, const struct type *target)
{
	enum dtype dtype = fit->buffer->dtype;

	if (target->dtypes & BIT(dtype))
		return true;
	if (dtype_is_float8(dtype) || dtype_class(dtype) == DTYPE_CLASS_COMPLEX)
		return has_stand_in(fit, target);
	return !is_exact(fit, target) &&
	       (target->dtypes & dtypes_like(dtype) || is_raw(fit, target));
}

static bool dtype_fits(const struct fit *fit, const struct type *target)
{
	enum dtype dtype = fit->buffer->dtype;
	const struct type *element = innermost(fit, target);
	struct bytes wanted = {0};

	if (!takes_dtype(fit, target)) {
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

/* What a struct of one member holds. */
static const struct type *unwrap(const struct fit *fit, const struct type *type)
{
	while (type->kind == TYPE_STRUCT && type->count == 1)
		type = last_member(fit, type);
	return type;
}

static bool holds_numbers(const struct fit *fit, const struct type *array)
{
	return fit->types[array->inner].kind == TYPE_SCALAR;
}

/* A number, or a few that a kernel loads at once. Those often come from an array of any shape. */
static bool is_one_load(const struct fit *fit, const struct type *type)
{
	bool is_aligned = type->align >= WIDE_LOAD_BYTES || type->align == type->size;

	type = unwrap(fit, type);
	if (type->kind == TYPE_ARRAY)
		return holds_numbers(fit, type) &&
		       (is_aligned || (type->is_vector && type->count != 3));
	return type->kind != TYPE_STRUCT &&
	       (type->kind != TYPE_OPAQUE || type->align == type->size);
}

/* The bytes of the last dimension. */
static uint64_t row_size(const struct buffer_spec *buffer)
{
	return dtype_size(buffer->dtype) *
	       (buffer->shape.rank ? buffer->shape.sides[buffer->shape.rank - 1] : 1);
}

/* Whether some of the buffer's last dimensions together have this many bytes. They start no earlier
 * than at `first_axis`. */
static bool has_rows_of(const struct buffer_spec *buffer, uint64_t size, size_t first_axis)
{
	uint64_t row = dtype_size(buffer->dtype);

	for (size_t axis = buffer->shape.rank; axis-- > first_axis && row < size;)
		row *= buffer->shape.sides[axis];
	return row == size;
}

/* The size that an element has in packed data, if that is less than the stride; else 0. With
 * members of another width than the buffer's, nobody can have written the data without minding the
 * layout. */
static uint64_t packed_size(const struct fit *fit, const struct type *element, uint64_t stride)
{
	size_t width = dtype_size(dtype_part(fit->buffer->dtype));

	return element->data_size < stride && has_one_width(element, width) ? element->data_size
	                                                                    : 0;
}

/* Data with another stride is misread with no fault, so the buffer's last dimensions must agree
 * with the array's elements. If those are padded, they must also rule out that the data is packed.
 * Returns the array, or the one inside it, with which they disagree; or NULL. */
static const struct type *find_misfit(const struct fit *fit, const struct type *array)
{
	const struct buffer_spec *buffer = fit->buffer;
	const struct type *element = unwrap(fit, &fit->types[array->inner]);
	uint64_t width = dtype_size(buffer->dtype);
	uint64_t row = row_size(buffer);
	uint64_t stride = array->stride;
	uint64_t packed = packed_size(fit, element, stride);
	bool is_flat = buffer->shape.rank <= 1;
	bool is_table = array->count > 1 && element->kind == TYPE_ARRAY && !element->is_vector;
	bool fits;

	if (packed && row >= stride) {
		fits = (row == stride && !is_flat) || (row % stride == 0 && row % packed != 0);
	} else if (is_one_load(fit, &fit->types[array->inner])) {
		fits = !packed && (is_flat || row != 3 * width || stride != 4 * width);
	} else if (row >= stride) {
		fits = is_flat ||
		       (row % stride == 0 && (!is_table || row == stride || row >= array->size));
	} else if (stride % row != 0) {
		fits = false;
	} else if (element->kind == TYPE_ARRAY && element->stride) {
		const struct type *inside = find_misfit(fit, element);

		if (inside)
			return inside;
		/* All of a small table is not a row of a larger one. But an array of matrices may
		 * come as one list of their rows. */
		fits = has_rows_of(buffer, stride, is_table && holds_numbers(fit, element)) ||
		       (buffer->shape.rank == 2 && !holds_numbers(fit, element));
	} else {
		fits = !packed || packed % row != 0 || has_rows_of(buffer, stride, 1);
	}
	return fits ? NULL : array;
}

static bool rows_fit(const struct fit *fit, const struct type *array)
{
	const struct buffer_spec *buffer = fit->buffer;
	const struct type *misfit = find_misfit(fit, array);

	return !misfit ||
	       error_set(fit->err, ERR_INVALID,
	                 "its elements have a %u-byte stride, but \"%s\" has the shape %s; give it "
	                 "%sa last dimension of %zu",
	                 misfit->stride, buffer->name, shape_text(buffer->shape).text,
	                 buffer->shape.rank <= 1 ? "rows, with " : "",
	                 howmany(misfit->stride, dtype_size(buffer->dtype)));
}

/* No row need suit all the members of a struct, so the way out is a single row for them all. */
static bool refuse_packed(const struct fit *fit)
{
	const struct buffer_spec *buffer = fit->buffer;

	return error_set(fit->err, ERR_INVALID,
	                 "\"%s\" has the shape %s, which suits data without padding; if it has the "
	                 "padding, give it the shape [1, %" PRIu64 "]",
	                 buffer->name, shape_text(buffer->shape).text,
	                 buffer->size / dtype_size(buffer->dtype));
}

static bool refuse_packed_array(const struct fit *fit, const struct type *array)
{
	refuse_packed(fit);
	return error_prefix(fit->err, "it has an array with a %u-byte stride, but ", array->stride);
}

/* Whether the buffer's rows line up with packed elements, and not with padded ones. */
static bool has_packed_rows(const struct fit *fit, const struct type *element, uint64_t stride)
{
	uint64_t packed = packed_size(fit, element, stride);
	uint64_t row = row_size(fit->buffer);

	return packed && MAX(row, packed) % MIN(row, packed) == 0 &&
	       MAX(row, stride) % MIN(row, stride) != 0;
}

/* An array anywhere in the type for which the buffer has packed rows, or NULL. */
static const struct type *find_packed_array(const struct fit *fit, const struct type *type)
{
	const struct type *found = NULL;

	if (type->kind == TYPE_ARRAY)
		return has_packed_rows(fit, &fit->types[type->inner], type->stride)
		               ? type
		               : find_packed_array(fit, &fit->types[type->inner]);
	for (uint32_t i = 0; type->kind == TYPE_STRUCT && !found && i < type->count; i++)
		found = find_packed_array(fit, &fit->types[type->inner + i]);
	return found;
}

/* Flat data needs no check here: without the padding, it is too short for the struct. */
static bool members_fit(const struct fit *fit, const struct type *type)
{
	if (fit->buffer->shape.rank <= 1 || type->data_size == type->size ||
	    row_size(fit->buffer) >= type->size)
		return true;

	const struct type *array = find_packed_array(fit, type);
	if (array)
		return refuse_packed_array(fit, array);
	if (!has_packed_rows(fit, type, roundup((uint64_t)type->size, WIDE_LOAD_BYTES)))
		return true;
	refuse_packed(fit);
	return error_prefix(fit->err, "its members are padded, but ");
}

/* Checks an array of open length that starts `start` bytes into `block`. */
static bool tail_fits(const struct fit *fit, const struct type *block, const struct type *array,
                      uint64_t start)
{
	const struct buffer_spec *buffer = fit->buffer;
	uint64_t packed = packed_size(fit, &fit->types[array->inner], array->stride);
	uint64_t size = buffer->size - fit->offset;
	bool fits;

	/* Packed data may have the header with its padding, or without. */
	if (buffer->shape.rank <= 1)
		fits = !packed ||
		       ((size - start) % packed != 0 && (size - block->data_size) % packed != 0);
	else if (row_size(buffer) >= size)
		fits = true;
	else if (start % array->stride == 0)
		return rows_fit(fit, array);
	else
		fits = !packed || !find_misfit(fit, array);
	return fits || refuse_packed_array(fit, array);
}

static bool ends_open(const struct fit *fit, const struct type *type)
{
	return last_member(fit, type) && !last_member(fit, type)->size;
}

/* Checks the array that takes up the rest of the buffer, or else the struct. */
static bool stride_fits(const struct fit *fit, const struct type *target)
{
	const struct type *type = target;
	uint64_t start = type->offset;

	while (ends_open(fit, type) || (type->kind == TYPE_STRUCT && type->count == 1)) {
		type = last_member(fit, type);
		start += type->offset;
	}
	if (fit->buffer->size - fit->offset <= start)
		return true;
	if (type->kind == TYPE_STRUCT)
		return members_fit(fit, type);
	/* A pointer to a struct that ends in an array of open length refers to just one. */
	if (type->kind != TYPE_ARRAY || !type->stride || ends_open(fit, &fit->types[type->inner]))
		return true;

	uint64_t size = fit->buffer->size - fit->offset - start;
	bool is_filled = type->count && size >= type->size;

	if (fit->buffer->shape.rank <= 1 && is_filled &&
	    size <= (uint64_t)type->count * type->stride)
		return true;
	if (!(start ? tail_fits(fit, target, type, start) : rows_fit(fit, type)))
		return false;
	/* With an offset, the buffer may well hold other things after the array. */
	return is_filled || fit->offset || size % type->stride == 0 ||
	       error_set(fit->err, ERR_INVALID,
	                 "its elements have a %u-byte stride, but \"%s\" has %" PRIu64
	                 " bytes for them, which ends inside one",
	                 type->stride, fit->buffer->name, size);
}

/* A reference that the code indexes refers to an array. Another of the same type may not be
 * indexed, so a single struct passes too. */
static bool layout_fits(const struct fit *fit, const struct type *target)
{
	struct type array = {TYPE_ARRAY, .stride = target->stride, .inner = target - fit->types};

	if (target->kind != TYPE_STRUCT || !target->stride || ends_open(fit, target) ||
	    fit->buffer->size - fit->offset <= target->size)
		return stride_fits(fit, target);
	return stride_fits(fit, &array) ||
	       error_prefix(fit->err,
	                    "an index steps by a multiple of buffer_reference_align, so ");
}

static bool type_fits(const struct fit *fit, const struct type *target)
{
	return dtype_fits(fit, target) && size_fits(fit, target) &&
	       (is_raw(fit, target) || layout_fits(fit, target));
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
