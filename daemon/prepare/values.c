#include "daemon/prepare/values.h"

#include <inttypes.h>

#include "daemon/prepare/fit.h"

enum { MIN_MAP_ALIGNMENT = 64 };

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
		                 "in a uniform block, a loop's index needs a type of 4 or 8 bytes");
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

static bool store_number(const struct argument_binder *binder, const struct argument *argument,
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

static bool has_items(const struct argument *argument)
{
	return argument->kind == ARGUMENT_LIST || argument->kind == ARGUMENT_STRUCT;
}

static bool is_object(const struct argument *argument)
{
	return argument->kind == ARGUMENT_TEXTURE || argument->kind == ARGUMENT_SURFACE ||
	       argument->kind == ARGUMENT_TENSOR_MAP;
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

/* A buffer or an object, in a place whose type does not say which. */
static bool store_reference(const struct argument_binder *binder, const struct argument *argument,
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

/* The only number that can stand for a texture is 0, in a launch that does not read it. */
static bool store_handle(const struct argument_binder *binder, const struct argument *argument,
                         enum dtype dtype, uint64_t at)
{
	static const char zeros[POINTER_SIZE];

	return store_number(binder, argument, dtype, at) &&
	       (!find_kind(binder, at) || !memcmp(binder->values + at, zeros, dtype_size(dtype)) ||
	        refuse_for_image(binder, argument, find_kind(binder, at)));
}

struct extent {
	uint64_t size;
	uint64_t align;
};

/* CUDA 12 aligns a tensor map to 64 bytes and CUDA 13 to 128, which shows in what holds it. */
static uint64_t map_alignment_in(const struct type *whole)
{
	return MIN(MAX(whole->align, MIN_MAP_ALIGNMENT), TENSOR_MAP_BYTES);
}

/* What CUDA C makes of an argument that carries its own types. A typed list is a vector. */
static struct extent natural_extent(const struct argument *argument, uint64_t map_alignment)
{
	struct extent whole = {0, 1};

	if (argument->kind == ARGUMENT_NUMBER)
		return (struct extent){dtype_size(argument->dtype), dtype_size(argument->dtype)};
	if (argument->kind == ARGUMENT_TENSOR_MAP)
		return (struct extent){TENSOR_MAP_BYTES, map_alignment};
	if (!has_items(argument))
		return (struct extent){POINTER_SIZE, POINTER_SIZE};
	for (size_t i = 0; i < argument->n_items; i++) {
		struct extent item = natural_extent(&argument->items[i], map_alignment);

		whole.size = roundup(whole.size, item.align) + item.size;
		whole.align = MAX(whole.align, item.align);
	}
	if (argument->typed && (argument->n_items == 2 || argument->n_items == 4) &&
	    argument->items[0].kind == ARGUMENT_NUMBER)
		whole.align = MIN(whole.size, MAX_VECTOR_ALIGNMENT);
	whole.size = roundup(whole.size, whole.align);
	return whole;
}

static bool store_natural(const struct argument_binder *binder, const struct argument *argument,
                          const struct type *whole, uint64_t at)
{
	uint64_t offset = 0;

	if (argument->kind == ARGUMENT_NUMBER)
		return store_handle(binder, argument, argument->dtype, at);
	if (!has_items(argument))
		return store_reference(binder, argument, at);
	for (size_t i = 0; i < argument->n_items; i++) {
		struct extent item = natural_extent(&argument->items[i], map_alignment_in(whole));

		offset = roundup(offset, item.align);
		if (!store_natural(binder, &argument->items[i], whole, at + offset))
			return false;
		offset += item.size;
	}
	return true;
}

/* Whether every number in the argument says that it has one of these dtypes. */
static bool is_typed(const struct argument *argument, uint32_t dtypes)
{
	for (size_t i = 0; has_items(argument) && i < argument->n_items; i++)
		if (!is_typed(&argument->items[i], dtypes))
			return false;
	return argument->kind != ARGUMENT_NUMBER ||
	       (argument->typed && dtypes & BIT(argument->dtype));
}

static bool refuse_untyped(const struct argument_binder *binder, const struct type *type)
{
	struct bytes dtypes = {0};

	if (type->dtypes == ANY_DTYPE)
		return error_set(
		        binder->err, ERR_INVALID,
		        "only its size is known, so give each number its type, as in "
		        "{\"int32\": 7} or {\"struct\": [{\"int32\": 7}, {\"float32\": 2.5}]}");
	dtypes_print(&dtypes, type->dtypes);
	error_format(binder->err, ERR_INVALID, "it takes its bits as %s, as in {\"uint8\": 56}",
	             bytes_string(&dtypes));
	bytes_free(&dtypes);
	return false;
}

/* An empty struct takes a byte, and alignas() adds padding at the end. */
static uint64_t natural_size(const struct argument *argument, const struct type *type)
{
	uint64_t size = natural_extent(argument, map_alignment_in(type)).size;

	return argument->kind == ARGUMENT_STRUCT ? roundup(MAX(size, 1), type->align) : size;
}

/* An fp8 type is opaque, since it also takes its bits. Plain numbers are its values. */
static bool store_float8(const struct argument_binder *binder, const struct argument *argument,
                         const struct type *type, uint64_t at)
{
	enum dtype dtype = __builtin_ctz(type->dtypes & FLOAT8_DTYPES);

	if (type->size == 1)
		return store_number(binder, argument, dtype, at);
	if (argument->kind != ARGUMENT_LIST || argument->n_items != type->size)
		return error_set(binder->err, ERR_INVALID, "it takes a list of %u %s", type->size,
		                 dtype_names[dtype]);
	for (size_t i = 0; i < argument->n_items; i++)
		if (!store_number(binder, &argument->items[i], dtype, at + i))
			return false;
	return true;
}

static bool store_opaque(const struct argument_binder *binder, const struct argument *argument,
                         const struct type *type, uint64_t at)
{
	if (!is_typed(argument, type->dtypes) && type->dtypes != ANY_DTYPE &&
	    type->dtypes & FLOAT8_DTYPES)
		return store_float8(binder, argument, type, at);
	if (!is_typed(argument, type->dtypes))
		return refuse_untyped(binder, type);
	if (natural_size(argument, type) != type->size)
		return error_set(binder->err, ERR_INVALID,
		                 "it takes %u bytes, but the argument makes %" PRIu64, type->size,
		                 natural_size(argument, type));
	return store_natural(binder, argument, type, at);
}

/* An array as an argument lists it: a matrix by columns, however it lies in memory. */
struct elements {
	uint64_t count;
	uint64_t stride;
	struct type type;
};

static struct elements elements_of(const struct argument_binder *binder, const struct type *array)
{
	struct type element = binder->signature->types[array->inner];
	struct type column = element;

	if (!array->is_row_major)
		return (struct elements){array->count, array->stride, element};
	column.count = array->count;
	column.stride = array->stride;
	return (struct elements){element.count, element.stride, column};
}

/* The numbers and buffers of an argument, without the lists and structs that group them. */
struct leaves {
	struct argument *next;
	size_t count;
};

static void append_leaves(struct bytes *out, const struct argument *argument)
{
	if (!has_items(argument))
		bytes_append(out, argument, sizeof(*argument));
	for (size_t i = 0; has_items(argument) && i < argument->n_items; i++)
		append_leaves(out, &argument->items[i]);
}

/* Takes one leaf or, if the type's members are unknown, a struct of as many as fill it. */
static struct argument take_leaves(struct leaves *leaves, const struct type *type)
{
	struct argument taken = {ARGUMENT_STRUCT, .items = leaves->next};

	if (type->kind != TYPE_OPAQUE) {
		leaves->count--;
		return *leaves->next++;
	}
	for (uint64_t size = 0; leaves->count && size < type->size; leaves->count--) {
		struct extent leaf = natural_extent(leaves->next++, map_alignment_in(type));

		size = roundup(size, leaf.align) + leaf.size;
		taken.n_items++;
	}
	return taken;
}

/* Every type takes at least one leaf, so the work is bounded by the argument's length. */
static bool store_leaves(const struct argument_binder *binder, struct leaves *leaves,
                         const struct type *type, uint64_t at)
{
	size_t before = leaves->count;

	if (before && type->kind == TYPE_STRUCT) {
		for (uint32_t i = 0; i < type->count; i++) {
			const struct type *member = &binder->signature->types[type->inner + i];

			if (!store_leaves(binder, leaves, member, at + member->offset))
				return error_prefix(binder->err, "member %u: ", i + 1);
		}
	} else if (before && type->kind == TYPE_ARRAY) {
		struct elements elements = elements_of(binder, type);

		for (uint64_t i = 0; i < elements.count; i++)
			if (!store_leaves(binder, leaves, &elements.type, at + i * elements.stride))
				return false;
	} else if (before) {
		struct argument taken = take_leaves(leaves, type);

		if (!store_value(binder, &taken, type, at))
			return false;
	}
	return leaves->count < before ||
	       error_set(binder->err, ERR_INVALID, "the argument has no value for it");
}

/* Numbers that carry their types may be grouped in another way than the members are. */
static bool may_regroup(const struct argument *argument, const struct type *type)
{
	return is_typed(argument, ANY_DTYPE) && natural_size(argument, type) == type->size;
}

static bool store_regrouped(const struct argument_binder *binder, const struct argument *argument,
                            const struct type *type, uint64_t at)
{
	struct bytes all = {0};

	append_leaves(&all, argument);
	struct leaves leaves = {(struct argument *)all.data, all.size / sizeof(struct argument)};
	bool is_raw = leaves.count == type->size && is_typed(argument, BIT(DTYPE_UINT8));
	bool ok =
	        is_raw ? store_natural(binder, argument, type, at)
	               : store_leaves(binder, &leaves, type, at) &&
	                         (!leaves.count ||
	                          error_set(binder->err, ERR_INVALID,
	                                    "the argument has %zu values too many", leaves.count));
	bytes_free(&all);
	return ok;
}

static bool store_array(const struct argument_binder *binder, const struct argument *argument,
                        const struct type *type, uint64_t at)
{
	struct elements elements = elements_of(binder, type);
	const struct type *element = &elements.type;
	bool is_list = argument->kind == ARGUMENT_LIST;

	if (binder->is_in_struct && !(is_list && argument->n_items == elements.count) &&
	    may_regroup(argument, type))
		return store_regrouped(binder, argument, type, at);
	if (!is_list)
		return wrong_kind(binder, "a list", argument);

	/* A matrix may also come flat, column after column. */
	bool is_flat = element->kind == TYPE_ARRAY && element->count && argument->n_items &&
	               argument->items[0].kind == ARGUMENT_NUMBER;
	uint64_t share = is_flat ? element->count : 1;
	if (argument->n_items != elements.count * share)
		return error_set(binder->err, ERR_INVALID,
		                 "it takes a list of %" PRIu64 ", not %zu", elements.count * share,
		                 argument->n_items);
	for (uint64_t i = 0; i < elements.count; i++) {
		struct argument *first = &argument->items[i * share];
		struct argument column = {.kind = ARGUMENT_LIST, .items = first, .n_items = share};

		if (!store_value(binder, is_flat ? &column : first, element,
		                 at + i * elements.stride))
			return false;
	}
	return true;
}

static bool store_members(const struct argument_binder *binder, const struct argument *items,
                          const struct type *type, uint64_t at)
{
	for (uint32_t i = 0; i < type->count; i++) {
		const struct type *member = &binder->signature->types[type->inner + i];

		if (!store_value(binder, &items[i], member, at + member->offset))
			return error_prefix(binder->err, "member %u: ", i + 1);
	}
	return true;
}

static bool store_struct(const struct argument_binder *binder, const struct argument *argument,
                         const struct type *type, uint64_t at)
{
	struct argument_binder inside = *binder;

	inside.is_in_struct = true;
	if (has_items(argument) && argument->n_items == type->count)
		return store_members(&inside, argument->items, type, at);
	if (may_regroup(argument, type))
		return store_regrouped(&inside, argument, type, at);
	/* A struct of one member also takes what that member does. */
	if (type->count == 1 && argument->kind != ARGUMENT_STRUCT)
		return store_members(&inside, argument, type, at);
	if (!has_items(argument))
		return wrong_kind(binder, "{\"struct\": [...]}", argument);
	if (!is_typed(argument, ANY_DTYPE))
		return error_set(binder->err, ERR_INVALID, "the struct has %u members, not %zu",
		                 type->count, argument->n_items);
	return error_set(
	        binder->err, ERR_INVALID,
	        "the struct has %u members in %u bytes, but the argument has %zu in %" PRIu64,
	        type->count, type->size, argument->n_items, natural_size(argument, type));
}

/* PTX and cubins tell no alignment. */
static bool is_tensor_map(const struct type *type)
{
	return type->size == TENSOR_MAP_BYTES && (type->align >= MIN_MAP_ALIGNMENT ||
	                                          (type->kind == TYPE_OPAQUE && type->align == 1));
}

/* A struct may keep an address as an integer, such as a CUdeviceptr. A texture always is one. */
static bool store_scalar(const struct argument_binder *binder, const struct argument *argument,
                         const struct type *type, uint64_t at)
{
	bool is_wide = integer_dtypes(POINTER_SIZE) & BIT(type->dtype);
	bool is_image = argument->kind == ARGUMENT_TEXTURE || argument->kind == ARGUMENT_SURFACE;

	if (is_wide && argument->kind != ARGUMENT_NUMBER && !has_items(argument) &&
	    (binder->is_in_struct || is_image || find_kind(binder, at)))
		return store_reference(binder, argument, at);
	return store_handle(binder, argument, type->dtype, at);
}

static bool holds_reference(const struct argument *argument)
{
	for (size_t i = 0; has_items(argument) && i < argument->n_items; i++)
		if (holds_reference(&argument->items[i]))
			return true;
	return !has_items(argument) && argument->kind != ARGUMENT_NUMBER;
}

/* No buffer of a job can hold addresses or objects, so a pointer to those takes them as they are.
 */
static bool wants_table(const struct argument_binder *binder, const struct argument *argument)
{
	return binder->job->api == API_CUDA && binder->block == NO_BUFFER &&
	       (has_items(argument) || is_object(argument)) && holds_reference(argument);
}

/* `element` is NULL if the pointer's type is unknown. */
static bool store_table(const struct argument_binder *binder, const struct argument *argument,
                        const struct type *element, uint64_t at)
{
	bool is_list = argument->kind == ARGUMENT_LIST;
	const struct argument *items = is_list ? argument->items : argument;
	size_t count = is_list ? argument->n_items : 1;
	struct type raw = {TYPE_OPAQUE, .align = 1, .dtypes = ANY_DTYPE};
	struct argument_binder inside;

	if (!element || !element->size) {
		raw.size = natural_size(items, &raw);
		element = &raw;
	}
	if (!check_room(binder, at, POINTER_SIZE) ||
	    !begin_block(binder, (uint64_t)count * element->size, &inside))
		return false;
	inside.is_in_struct = true;
	for (size_t i = 0; i < count; i++)
		if (!store_value(&inside, &items[i], element, i * element->size))
			return is_list && error_prefix(binder->err, "element %zu: ", i);

	struct plan_binding table = {binder->parameter, inside.block, .is_written = true,
	                             .address = at};
	bytes_append(binder->bindings, &table, sizeof(table));
	return true;
}

/* In PTX or a cubin, 8 bytes that get more than they can hold must be a pointer. */
static bool is_untyped_pointer(const struct argument *argument, const struct type *type)
{
	return type->size == POINTER_SIZE && type->align == 1 &&
	       (argument->kind == ARGUMENT_LIST || natural_size(argument, type) > POINTER_SIZE);
}

bool store_value(const struct argument_binder *binder, const struct argument *argument,
                 const struct type *type, uint64_t at)
{
	if (type->kind == TYPE_POINTER) {
		const struct type *target = &binder->signature->types[type->inner];

		return target->kind == TYPE_ARRAY && wants_table(binder, argument)
		               ? store_table(binder, argument,
		                             &binder->signature->types[target->inner], at)
		               : check_room(binder, at, POINTER_SIZE) &&
		                         bind_buffer_argument(binder, argument, target, at);
	}
	if (type->kind == TYPE_OPAQUE && wants_table(binder, argument) &&
	    is_untyped_pointer(argument, type))
		return store_table(binder, argument, NULL, at);
	if (argument->kind == ARGUMENT_TENSOR_MAP)
		return is_tensor_map(type)
		               ? store_reference(binder, argument, at)
		               : error_set(binder->err, ERR_INVALID,
		                           "it is no CUtensorMap, so it takes no tensor map");
	if (is_tensor_map(type) && find_uses(binder, BINDING_TENSOR_MAP, at).count &&
	    !has_items(argument))
		return wrong_kind(binder, "{\"tensor_map\": {\"buffer\": name, \"box\": [...]}}",
		                  argument);
	switch (type->kind) {
	case TYPE_SCALAR:
		return store_scalar(binder, argument, type, at);
	case TYPE_ARRAY:
		return store_array(binder, argument, type, at);
	case TYPE_STRUCT:
		return store_struct(binder, argument, type, at);
	default:
		return store_opaque(binder, argument, type, at);
	}
}
