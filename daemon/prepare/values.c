#include "daemon/prepare/values.h"

#include <inttypes.h>

#include "daemon/prepare/opaque.h"
#include "daemon/prepare/scalars.h"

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
		struct extent leaf = natural_extent(leaves->next++, type);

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

static bool holds_reference(const struct argument *argument)
{
	for (size_t i = 0; has_items(argument) && i < argument->n_items; i++)
		if (holds_reference(&argument->items[i]))
			return true;
	return !has_items(argument) && argument->kind != ARGUMENT_NUMBER;
}

/* No buffer can hold addresses or objects, so a pointer to those takes them as they are. */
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
	inside.is_past_const = element->kind != TYPE_POINTER;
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
