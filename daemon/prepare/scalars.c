#include "daemon/prepare/scalars.h"

#include "daemon/prepare/fit.h"

/* A type that holds a loop's last round holds all before it. */
static bool store_element(struct patches *patches, const struct number *number,
                          struct var_reference var, struct plan_patch place, void *element,
                          struct error *err)
{
	if (var.kind == NOT_A_VAR)
		return number_store(number, place.dtype, element, err);
	place.var = var.index;
	if (var.kind == VAR_OF_RUN) {
		bytes_append(&patches->of_run, &place, sizeof(place));
		return number_store(&patches->values[var.index].number, place.dtype, element, err);
	}
	if (place.buffer != NO_BUFFER && dtype_size(place.dtype) < sizeof(uint32_t))
		return error_set(err, ERR_UNSUPPORTED,
		                 "in a uniform block or behind a pointer, a loop's index needs a "
		                 "type of 4 or 8 bytes");
	bytes_append(&patches->of_loops, &place, sizeof(place));

	uint64_t last = ((const uint64_t *)patches->last_rounds.data)[var.index];
	struct number round = number_from_integer(false, last);
	return number_store(&round, place.dtype, element, err) ||
	       error_prefix(err, "in the loop's last round, ");
}

bool store_fill(struct patches *patches, const struct buffer_spec *buffer, char *data,
                uint64_t offset, struct error *err)
{
	const struct imaginary_part *imaginary = buffer->imaginary;
	struct plan_patch place = {offset, dtype_part(buffer->dtype), .buffer = NO_BUFFER};

	if (!store_element(patches, &buffer->fill, buffer->var, place, data + offset, err))
		return false;
	place.offset += dtype_size(place.dtype);
	return !imaginary || store_element(patches, &imaginary->number, imaginary->var, place,
	                                   data + place.offset, err);
}

static bool store_as(const struct argument_binder *binder, const struct argument *argument,
                     enum dtype dtype, uint64_t at)
{
	return store_element(
	        binder->patches, &argument->number, argument->var,
	        (struct plan_patch){binder->values_at + at, dtype, .buffer = binder->block},
	        binder->values + at, binder->err);
}

bool store_number(const struct argument_binder *binder, const struct argument *argument,
                  enum dtype dtype, uint64_t at)
{
	if (argument->kind != ARGUMENT_NUMBER)
		return wrong_kind(binder, "a number", argument);
	if (argument->typed && argument->dtype != dtype &&
	    !(binder->is_in_struct && dtypes_like(dtype) & BIT(argument->dtype)))
		return error_set(binder->err, ERR_INVALID, "it takes %s, not %s",
		                 dtype_names[dtype], dtype_names[argument->dtype]);
	return check_room(binder, at, dtype_size(dtype)) &&
	       (!argument->typed || argument->dtype == dtype ||
	        store_as(binder, argument, argument->dtype, at)) &&
	       store_as(binder, argument, dtype, at);
}

/* What the kernel's code takes the 8 bytes at `at` for. */
static enum binding_kind find_kind(const struct argument_binder *binder, uint64_t at)
{
	return find_uses(binder, BINDING_TEXTURE, at).count   ? BINDING_TEXTURE
	       : find_uses(binder, BINDING_SURFACE, at).count ? BINDING_SURFACE
	                                                      : BINDING_MEMORY;
}

static bool refuse_for_image(const struct argument_binder *binder, const struct argument *argument,
                             enum binding_kind kind)
{
	return wrong_kind(binder,
	                  kind == BINDING_TEXTURE ? "{\"texture\": {\"buffer\": name}}"
	                                          : "{\"surface\": {\"buffer\": name}}",
	                  argument);
}

bool store_reference(const struct argument_binder *binder, const struct argument *argument,
                     uint64_t at)
{
	enum binding_kind used = find_kind(binder, at);
	enum binding_kind kind = argument->kind == ARGUMENT_TEXTURE   ? BINDING_TEXTURE
	                         : argument->kind == ARGUMENT_SURFACE ? BINDING_SURFACE
	                         : argument->kind == ARGUMENT_BUFFER  ? used
	                                                              : BINDING_MEMORY;

	if (is_object(argument) && binder->job->api != API_CUDA)
		return wrong_kind(binder, "a value", argument);
	if (argument->kind == ARGUMENT_TENSOR_MAP)
		return bind_tensor_map(binder, argument, at);
	if (!kind)
		return check_room(binder, at, POINTER_SIZE) &&
		       bind_buffer_argument(binder, argument, NULL, at);
	return used && !find_uses(binder, kind, at).count
	               ? refuse_for_image(binder, argument, used)
	               : bind_texture(binder, argument, kind, at);
}

bool store_handle(const struct argument_binder *binder, const struct argument *argument,
                  enum dtype dtype, uint64_t at)
{
	static const char zeros[POINTER_SIZE];
	enum binding_kind kind = find_kind(binder, at);
	struct bytes *patches = &binder->patches->of_run;

	if (!store_number(binder, argument, dtype, at))
		return false;
	if (kind && argument->var.kind == VAR_OF_RUN)
		((struct plan_patch *)(patches->data + patches->size))[-1].must_be_zero = true;
	return !kind || !memcmp(binder->values + at, zeros, dtype_size(dtype)) ||
	       refuse_for_image(binder, argument, kind);
}

bool store_scalar(const struct argument_binder *binder, const struct argument *argument,
                  const struct type *type, uint64_t at)
{
	bool is_wide = integer_dtypes(POINTER_SIZE) & BIT(type->dtype);
	bool is_image = argument->kind == ARGUMENT_TEXTURE || argument->kind == ARGUMENT_SURFACE;

	if (is_wide && argument->kind != ARGUMENT_NUMBER && !has_items(argument) &&
	    (binder->is_in_struct || is_image || find_kind(binder, at)))
		return store_reference(binder, argument, at);
	return store_handle(binder, argument, type->dtype, at);
}
