/* Arrays written out in JSON. */
#include <inttypes.h>

#include "base/base64.h"
#include "daemon/spec/parser.h"

/* Runs before anything is allocated, since a ragged array may claim far more than it holds. */
static bool check_rectangular(const struct reader *in, const cJSON *json, struct shape shape)
{
	const cJSON *item;

	if (!shape.rank)
		return !cJSON_IsArray(json) ||
		       reader_fail(in, json, "expected a number, like those before it");
	if (!cJSON_IsArray(json) || (uint64_t)cJSON_GetArraySize(json) != shape.sides[0])
		return reader_fail(in, json, "expected a list of %" PRIu64 ", like those before it",
		                   shape.sides[0]);
	cJSON_ArrayForEach (item, json)
		if (!check_rectangular(in, item, (struct shape){shape.sides + 1, shape.rank - 1}))
			return false;
	return true;
}

static bool store_number(const struct reader *in, const cJSON *json, enum dtype dtype, char *place)
{
	struct number number;

	return (number_from_json(json, &number, in->err) &&
	        number_store(&number, dtype, place, in->err)) ||
	       reader_locate(in, json);
}

static bool store_complex(const struct reader *in, const cJSON *json, enum dtype dtype, char *place)
{
	const cJSON *parts[2];

	if (!dtype_takes_complex(dtype, in->err))
		return reader_locate(in, json);
	return read_complex(in, json, parts) && store_number(in, parts[0], dtype, place) &&
	       store_number(in, parts[1], dtype, place + dtype_size(dtype) / 2);
}

/* The memory is zeroed, which gives a real number its imaginary part. */
static bool store_elements(const struct reader *in, const cJSON *json, enum dtype dtype,
                           char **next)
{
	const cJSON *item;

	if (cJSON_IsArray(json)) {
		cJSON_ArrayForEach (item, json)
			if (!store_elements(in, item, dtype, next))
				return false;
		return true;
	}
	if (!(is_complex(json) ? store_complex : store_number)(in, json, dtype, *next))
		return false;
	*next += dtype_size(dtype);
	return true;
}

bool parse_elements(const struct reader *in, const cJSON *json, enum dtype dtype,
                    struct shape *shape, struct span *elements)
{
	uint64_t sides[MAX_RANK];
	size_t rank = 0;

	for (const cJSON *first = json; cJSON_IsArray(first); first = first->child) {
		if (rank == MAX_RANK)
			return reader_fail_as(in, json, ERR_LIMIT,
			                      "an array has at most %d dimensions", MAX_RANK);
		sides[rank++] = cJSON_GetArraySize(first);
	}
	*shape = (struct shape){arena_copy(in->arena, sides, rank * sizeof(*sides)), rank};
	if (!check_rectangular(in, json, *shape))
		return false;

	size_t size = shape_product(*shape, 0, rank) * dtype_size(dtype);
	char *next = arena_allocate(in->arena, size);
	*elements = (struct span){next, size};
	return store_elements(in, json, dtype, &next);
}

bool flat_shape(enum dtype dtype, size_t size, struct arena *arena, struct shape *shape,
                struct error *err)
{
	*shape = (struct shape){ARENA_NEW(arena, uint64_t, 1), 1};
	shape->sides[0] = size / dtype_size(dtype);
	return size % dtype_size(dtype) == 0 ||
	       error_set(err, ERR_INVALID, "%zu bytes are not a whole number of %s elements", size,
	                 dtype_names[dtype]);
}

bool parse_base64_elements(const struct reader *in, const cJSON *json, enum dtype dtype,
                           struct shape *shape, struct span *elements)
{
	if (!cJSON_IsString(json) || !base64_decode(json->valuestring, in->arena, elements))
		return reader_fail(in, json, "expected a string of valid base64");
	return flat_shape(dtype, elements->size, in->arena, shape, in->err) ||
	       reader_locate(in, json);
}
