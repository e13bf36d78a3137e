/* The length of a header in 8 bytes, the header in JSON, and the arrays' data without gaps. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "client/lib/formats/archive.h"
#include "client/lib/formats/text.h"
#include "protocol/reader.h"

#define METADATA "__metadata__"
#define MAX_HEADER_BYTES 100000000 /* as in the format's own library */

/* The format has no complex128. */
static const char *const their_names[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "BOOL",           [DTYPE_INT8] = "I8",
        [DTYPE_INT16] = "I16",           [DTYPE_INT32] = "I32",
        [DTYPE_INT64] = "I64",           [DTYPE_UINT8] = "U8",
        [DTYPE_UINT16] = "U16",          [DTYPE_UINT32] = "U32",
        [DTYPE_UINT64] = "U64",          [DTYPE_FLOAT16] = "F16",
        [DTYPE_BFLOAT16] = "BF16",       [DTYPE_FLOAT32] = "F32",
        [DTYPE_FLOAT64] = "F64",         [DTYPE_FLOAT8_E4M3FN] = "F8_E4M3",
        [DTYPE_FLOAT8_E5M2] = "F8_E5M2", [DTYPE_COMPLEX64] = "C64",
};

static bool damaged(struct error *err)
{
	return error_prefix(err, "its safetensors header is damaged: ");
}

/* Leaves `data` as what follows the header. */
static cJSON *read_header(struct array *data, struct error *err)
{
	uint64_t length = 0;
	cJSON *header = NULL;

	if (!file_read_at(data->fd, &length, sizeof(length), 0) ||
	    length > MIN(data->size - sizeof(length), MAX_HEADER_BYTES)) {
		error_format(err, ERR_INVALID,
		             "it is truncated inside its header, or that is damaged");
		return NULL;
	}

	char *text = allocate(length + 1);
	locale_t callers = c_locale_enter();
	if (array_read_part(data->fd, text, length, sizeof(length), err) &&
	    !(header = json_parse(text, length, NULL, err)))
		damaged(err);
	c_locale_leave(callers);
	free(text);
	data->offset = sizeof(length) + length;
	data->size -= data->offset;
	return header;
}

static bool read_range(const struct reader *in, const cJSON *entry, uint64_t *start, uint64_t *end)
{
	const cJSON *offsets = json_get(entry, "data_offsets");

	if (!cJSON_IsArray(offsets) || cJSON_GetArraySize(offsets) != 2 ||
	    !cJSON_IsArray(json_get(entry, "shape")))
		return error_set(in->err, ERR_INVALID, "an array lacks its shape or its offsets");
	return read_integer(in, offsets->child, 0, INT64_MAX, start) &&
	       read_integer(in, offsets->child->next, *start, INT64_MAX, end);
}

static bool list_keys(const struct reader *in, uint64_t data_size, struct archive_keys *keys)
{
	uint64_t total = 0;
	uint64_t needed = 0;
	const cJSON *entry;

	keys->names = ARENA_NEW(in->arena, const char *, cJSON_GetArraySize(in->root));
	cJSON_ArrayForEach (entry, in->root) {
		uint64_t start = 0;
		uint64_t end = 0;

		if (entry->string && !strcmp(entry->string, METADATA))
			continue;
		if (!read_range(in, entry->string ? entry : NULL, &start, &end))
			return damaged(in->err);
		keys->names[keys->count++] = arena_string(in->arena, entry->string);
		total += end - start;
		needed = MAX(needed, end);
	}
	if (needed != data_size)
		return error_set(
		        in->err, ERR_INVALID,
		        "it %s: its arrays need %" PRIu64 " bytes of data, and it has %" PRIu64,
		        needed > data_size ? "is truncated" : "is too long", needed, data_size);
	return total == needed ||
	       (error_format(in->err, ERR_INVALID, "its arrays overlap or leave gaps"),
	        damaged(in->err));
}

static bool read_entry(const struct reader *in, const cJSON *entry, struct array *array)
{
	const char *dtype = json_text(entry, "dtype");
	uint64_t start = 0;
	uint64_t end = 0;
	struct shape shape;

	array->dtype = 0;
	while (array->dtype < DTYPE_COUNT &&
	       (!their_names[array->dtype] || strcmp(their_names[array->dtype], dtype) != 0))
		array->dtype++;
	if (array->dtype == DTYPE_COUNT)
		return error_set(in->err, ERR_INVALID, "its dtype, \"%s\", is not one of gpud's",
		                 dtype);
	if (!read_range(in, entry, &start, &end) ||
	    !read_shape(in, json_get(entry, "shape"), &shape) ||
	    !array_set_shape(array, shape, in->err))
		return damaged(in->err);
	array->offset += start;
	return array->size == end - start ||
	       (error_format(in->err, ERR_INVALID,
	                     "the shape %s needs %" PRIu64 " bytes, not %" PRIu64,
	                     shape_text(shape).text, array->size, end - start),
	        damaged(in->err));
}

bool safetensors_read(struct array *array, const char *key, struct arena *arena,
                      struct archive_keys *keys, struct error *err)
{
	cJSON *header = read_header(array, err);
	struct reader in = {header, arena, err};
	size_t index;
	bool ok = header && list_keys(&in, array->size, keys) &&
	          archive_choose(keys, key, &index, err) &&
	          read_entry(&in, json_get(header, keys->names[index]), array);

	cJSON_Delete(header);
	return ok;
}

static int widest_first(const void *a, const void *b)
{
	const struct named_array *one = a;
	const struct named_array *other = b;
	int difference = (int)dtype_size(other->array->dtype) - (int)dtype_size(one->array->dtype);

	return difference ? difference : strcmp(one->key, other->key);
}

static bool print_header(struct bytes *out, const struct named_array *arrays, size_t count,
                         struct error *err)
{
	uint64_t offset = 0;

	bytes_append_zeros(out, sizeof(uint64_t));
	for (size_t i = 0; i < count; offset += arrays[i++].array->size) {
		const struct array *array = arrays[i].array;

		if (!their_names[array->dtype] || !strcmp(arrays[i].key, METADATA))
			return error_set(err, ERR_INVALID,
			                 "safetensors cannot hold an array \"%s\" of %s; use .npz",
			                 arrays[i].key, dtype_names[array->dtype]);
		bytes_append_string(out, i ? "," : "{");
		json_print_string(out, arrays[i].key);
		bytes_printf(out, ":{\"dtype\":\"%s\",\"shape\":[", their_names[array->dtype]);
		for (size_t axis = 0; axis < array->rank; axis++)
			bytes_printf(out, "%s%" PRIu64, axis ? "," : "", array->sides[axis]);
		bytes_printf(out, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", offset,
		             offset + array->size);
	}
	bytes_printf(out, "}%*s", (int)(7 - out->size % 8), "");
	memcpy(out->data, &(uint64_t){out->size - sizeof(uint64_t)}, sizeof(uint64_t));
	return true;
}

/* The header's padding and the order keep each array aligned, for readers that map the file. */
bool safetensors_write(const struct named_array *arrays, size_t count, int fd, struct error *err)
{
	size_t size = count * sizeof(*arrays);
	struct named_array *sorted = memcpy(allocate(size), arrays, size);
	struct bytes header = {0};
	uint64_t offset = 0;

	qsort(sorted, count, sizeof(*sorted), widest_first);
	bool ok = print_header(&header, sorted, count, err) &&
	          array_write_part(fd, bytes_span(&header), &offset, err);
	for (size_t i = 0; ok && i < count; i++)
		ok = array_write_part(fd,
		                      (struct span){sorted[i].array->data, sorted[i].array->size},
		                      &offset, err);
	bytes_free(&header);
	free(sorted);
	return ok;
}
