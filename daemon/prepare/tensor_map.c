#include "daemon/prepare/tensor_map.h"

#include <inttypes.h>

enum { FIRST_TARGET = 90, GRANULE_BYTES = 16, MIN_INTERLEAVED_RANK = 3 };

#define MAX_SIDE (UINT64_C(1) << 32)
#define STRIDE_LIMIT (UINT64_C(1) << 40)

/* Turns the axis order round. */
static uint64_t inner_first(const struct axes *axes, size_t axis, uint64_t otherwise)
{
	return axes->count ? axes->values[axes->count - 1 - axis] : otherwise;
}

static bool ranks_agree(const struct tensor_map_spec *spec, const struct buffer_spec *buffer,
                        struct error *err)
{
	size_t rank = spec->box.count;

	if (!spec->shape.count && buffer->shape.rank != rank)
		return error_set(
		        err, ERR_INVALID,
		        "`box` has %zu sides, but \"%s\" is %s; give it one for each axis, "
		        "or state the map's `shape`",
		        rank, buffer->name, shape_text(buffer->shape).text);
	if ((spec->shape.count && spec->shape.count != rank) ||
	    (spec->strides.count && spec->strides.count != rank) ||
	    (spec->element_strides.count && spec->element_strides.count != rank))
		return error_set(
		        err, ERR_INVALID,
		        "`shape`, `strides` and `element_strides` each need %zu numbers, as "
		        "`box` has",
		        rank);
	return true;
}

static bool lay_out(const struct tensor_map_spec *spec, const struct buffer_spec *buffer,
                    struct tensor_map *map, struct error *err)
{
	uint64_t element = dtype_size(buffer->dtype);
	unsigned __int128 dense = 1;
	unsigned __int128 span = element;

	for (size_t axis = 0; axis < map->rank; axis++) {
		uint64_t side = spec->shape.count ? inner_first(&spec->shape, axis, 0)
		                                  : buffer->shape.sides[map->rank - 1 - axis];
		uint64_t stride =
		        inner_first(&spec->strides, axis, MIN(dense, STRIDE_LIMIT)) * element;

		if (!side || side > MAX_SIDE || stride >= STRIDE_LIMIT)
			return error_set(err, ERR_INVALID,
			                 "a tensor map's sides go from 1 to 2^32, and its strides "
			                 "stay under 2^40 bytes; \"%s\" is %s",
			                 buffer->name, shape_text(buffer->shape).text);
		map->sides[axis] = side;
		map->strides[axis] = stride;
		map->box[axis] = inner_first(&spec->box, axis, 0);
		map->element_strides[axis] = inner_first(&spec->element_strides, axis, 1);
		dense = MIN(dense, STRIDE_LIMIT) * side;
		span += (unsigned __int128)(side - 1) * stride;
	}
	map->span = MIN(span, UINT64_MAX);
	return map->strides[0] == element ||
	       error_set(err, ERR_INVALID, "the last of `strides` must be 1");
}

static bool check_memory(const struct tensor_map *map, const struct buffer_spec *buffer,
                         uint64_t offset, struct error *err)
{
	unsigned granule = MAX(map->interleave, GRANULE_BYTES);

	if (map->span > buffer->size - offset)
		return error_set(err, ERR_INVALID,
		                 "the map spans %" PRIu64 " bytes from byte %" PRIu64
		                 ", but \"%s\" has %" PRIu64,
		                 map->span, offset, buffer->name, buffer->size);
	if (offset % granule)
		return error_set(err, ERR_INVALID,
		                 "the map starts at byte %" PRIu64 ", which is no multiple of %u",
		                 offset, granule);
	for (size_t axis = 1; axis < map->rank; axis++)
		if (map->strides[axis] % granule)
			return error_set(
			        err, ERR_INVALID,
			        "axis %zu has a stride of %" PRIu64
			        " bytes, which is no multiple of %u; pad the rows of \"%s\"",
			        map->rank - 1 - axis, map->strides[axis], granule, buffer->name);
	return true;
}

static bool check_box(const struct tensor_map *map, const struct device_info *device,
                      struct error *err)
{
	uint64_t row = map->box[0] * map->strides[0];
	uint64_t bytes = row;

	for (size_t axis = 1; axis < map->rank; axis++)
		bytes *= howmany(map->box[axis], map->element_strides[axis]);
	if (bytes > device->max_shared_bytes)
		return error_set(err, ERR_LIMIT,
		                 "the box has %" PRIu64 " bytes; a block's shared memory has %u",
		                 bytes, device->max_shared_bytes);
	if (map->interleave)
		return (map->rank >= MIN_INTERLEAVED_RANK &&
		        (map->interleave == GRANULE_BYTES || map->swizzle == map->interleave)) ||
		       error_set(
		               err, ERR_INVALID,
		               "`interleave` needs 3 axes or more, and 32 needs a `swizzle` of 32");
	if (row % GRANULE_BYTES)
		return error_set(err, ERR_INVALID,
		                 "the box's last side has %" PRIu64
		                 " bytes, which is no multiple of %d",
		                 row, GRANULE_BYTES);
	if (map->swizzle && row > map->swizzle)
		return error_set(err, ERR_INVALID,
		                 "the box's last side has %" PRIu64
		                 " bytes, which is more than its `swizzle`, %u",
		                 row, map->swizzle);
	return map->element_strides[0] == 1 ||
	       error_set(err, ERR_INVALID, "the last of `element_strides` must be 1");
}

static bool check_dtype(const struct tensor_map *map, struct error *err)
{
	const char *name = dtype_names[map->dtype];

	if (dtype_size(map->dtype) > sizeof(uint64_t))
		return error_set(err, ERR_UNSUPPORTED, "no tensor map has elements of %s", name);
	if (map->is_tf32 && map->dtype != DTYPE_FLOAT32)
		return error_set(err, ERR_INVALID, "`tf32` is for float32, not %s", name);
	if (map->fills_nan &&
	    (dtype_class(map->dtype) != DTYPE_CLASS_FLOAT || dtype_size(map->dtype) == 1))
		return error_set(err, ERR_INVALID, "a tensor map cannot fill %s with NaN", name);
	return true;
}

bool tensor_map_fits(const struct tensor_map_spec *spec, const struct buffer_spec *buffer,
                     uint64_t offset, const struct device_info *device, struct tensor_map *map,
                     struct error *err)
{
	*map = (struct tensor_map){
	        .rank = spec->box.count,
	        .dtype = buffer->dtype,
	        .is_tf32 = spec->is_tf32,
	        .fills_nan = spec->fills_nan,
	        .swizzle = spec->swizzle,
	        .interleave = spec->interleave,
	        .l2_promotion = spec->l2_promotion,
	};
	if (device->target < FIRST_TARGET)
		return error_set(err, ERR_UNSUPPORTED,
		                 "tensor maps need sm_%d or later, but this device is sm_%u",
		                 FIRST_TARGET, device->target);
	return check_dtype(map, err) && ranks_agree(spec, buffer, err) &&
	       lay_out(spec, buffer, map, err) && check_memory(map, buffer, offset, err) &&
	       check_box(map, device, err);
}
