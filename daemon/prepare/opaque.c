#include "daemon/prepare/opaque.h"

#include <inttypes.h>

#include "daemon/prepare/fit.h"
#include "daemon/prepare/scalars.h"

enum { MIN_MAP_ALIGNMENT = 64 };

/* CUDA 12 aligns a tensor map to 64 bytes and CUDA 13 to 128, which shows in what holds it. */
static uint64_t map_alignment_in(const struct type *whole)
{
	return MIN(MAX(whole->align, MIN_MAP_ALIGNMENT), TENSOR_MAP_BYTES);
}

struct extent natural_extent(const struct argument *argument, const struct type *holder)
{
	struct extent whole = {0, 1};

	if (argument->kind == ARGUMENT_NUMBER)
		return (struct extent){dtype_size(argument->dtype), dtype_size(argument->dtype)};
	if (argument->kind == ARGUMENT_TENSOR_MAP)
		return (struct extent){TENSOR_MAP_BYTES, map_alignment_in(holder)};
	if (!has_items(argument))
		return (struct extent){POINTER_SIZE, POINTER_SIZE};
	for (size_t i = 0; i < argument->n_items; i++) {
		struct extent item = natural_extent(&argument->items[i], holder);

		whole.size = roundup(whole.size, item.align) + item.size;
		whole.align = MAX(whole.align, item.align);
	}
	if (argument->typed && (argument->n_items == 2 || argument->n_items == 4) &&
	    argument->items[0].kind == ARGUMENT_NUMBER)
		whole.align = MIN(whole.size, MAX_VECTOR_ALIGNMENT);
	whole.size = roundup(whole.size, whole.align);
	return whole;
}

bool store_natural(const struct argument_binder *binder, const struct argument *argument,
                   const struct type *whole, uint64_t at)
{
	uint64_t offset = 0;

	if (argument->kind == ARGUMENT_NUMBER)
		return store_handle(binder, argument, argument->dtype, at);
	if (!has_items(argument))
		return store_reference(binder, argument, at);
	for (size_t i = 0; i < argument->n_items; i++) {
		struct extent item = natural_extent(&argument->items[i], whole);

		offset = roundup(offset, item.align);
		if (!store_natural(binder, &argument->items[i], whole, at + offset))
			return false;
		offset += item.size;
	}
	return true;
}

bool is_typed(const struct argument *argument, uint32_t dtypes)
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
uint64_t natural_size(const struct argument *argument, const struct type *type)
{
	uint64_t size = natural_extent(argument, type).size;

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

bool store_opaque(const struct argument_binder *binder, const struct argument *argument,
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

/* PTX and cubins tell no alignment. */
bool is_tensor_map(const struct type *type)
{
	return type->size == TENSOR_MAP_BYTES && (type->align >= MIN_MAP_ALIGNMENT ||
	                                          (type->kind == TYPE_OPAQUE && type->align == 1));
}
