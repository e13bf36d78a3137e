/* A buffer's `file` becomes a region, with the dtype and the shape that the file has. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/path.h"
#include "client/lib/formats/image.h"
#include "client/lib/jobfile/job_file.h"
#include "client/lib/layout.h"
#include "protocol/dtype_reader.h"
#include "protocol/stamp.h"

#define MAX_COPIED_BYTES MIB

/* The file may need them, so a mistake in these two cannot be left to the daemon. */
static bool read_stated(const struct job_file *file, const struct reader *in, const cJSON *buffer,
                        struct known_layout *stated)
{
	struct layout_finder finder = {file->json, &file->arguments, in->arena, 0};
	const cJSON *shape = json_get(buffer, "shape");

	*stated = layout_stated(&finder, buffer);
	return read_dtype(in, json_get(buffer, "dtype"), &stated->dtype) &&
	       (!shape || stated->has_shape || read_shape(in, shape, &stated->shape));
}

static bool convert_image(const struct reader *in, const cJSON *buffer,
                          const struct known_layout *stated, struct array *image)
{
	uint64_t channels = image->sides[CHANNELS];
	bool to_float = stated->has_dtype && dtype_class(stated->dtype) == DTYPE_CLASS_FLOAT;
	struct array converted;

	if (!read_integer(in, json_get(buffer, "channels"), 1, 4, &channels))
		return false;
	if (!to_float && channels == image->sides[CHANNELS])
		return true;
	bool ok = image_convert(image, to_float ? stated->dtype : image->dtype, channels,
	                        &converted, in->err);
	array_replace(image, &converted);
	return ok;
}

static bool type_bytes(const struct known_layout *stated, struct data_file *data, struct error *err)
{
	struct array *array = &data->array;

	if (!stated->has_dtype)
		return error_set(err, ERR_INVALID,
		                 "it is read as raw bytes, so the buffer needs `dtype`");
	if (array->size % dtype_size(stated->dtype))
		return error_set(err, ERR_INVALID,
		                 "its %" PRIu64 " bytes are not a whole number of %s elements",
		                 array->size, dtype_names[stated->dtype]);
	array->dtype = stated->dtype;
	array->sides[0] = array->size / dtype_size(array->dtype);
	return true;
}

static void rewrite(cJSON *buffer, const struct data_file *data, struct shape shape)
{
	const struct array *array = &data->array;

	cJSON_DeleteItemFromObjectCaseSensitive(buffer, "file");
	cJSON_DeleteItemFromObjectCaseSensitive(buffer, "raw");
	if (format_is_image(data->format))
		cJSON_DeleteItemFromObjectCaseSensitive(buffer, "channels");
	if (!json_get(buffer, "dtype"))
		cJSON_AddStringToObject(buffer, "dtype", dtype_names[array->dtype]);
	if (!json_get(buffer, "shape")) {
		cJSON *sides = cJSON_AddArrayToObject(buffer, "shape");

		for (size_t i = 0; i < shape.rank; i++)
			cJSON_AddItemToArray(sides, cJSON_CreateNumber((double)shape.sides[i]));
	}
	cJSON_AddStringToObject(buffer, "region", data->region);
	cJSON_AddNumberToObject(buffer, "byte_offset", (double)array->offset);
}

static bool recode_image(struct data_file *data, struct error *err)
{
	struct array converted;

	data->is_recoded = true;
	data->stored_dtype = data->array.dtype;
	bool ok = tags_to_srgb(&data->extras.tags, &data->array, &converted, err);
	array_replace(&data->array, &converted);
	return ok;
}

static bool fit_to_buffer(const struct job_file *file, const struct reader *in, const cJSON *buffer,
                          struct known_layout *stated, struct data_file *data)
{
	bool ok = true;

	if (file->mipmap && !file->mipmap->is_raw && tags_have_own_curve(&data->extras.tags))
		ok = recode_image(data, in->err);
	else if (format_is_image(data->format))
		ok = convert_image(in, buffer, stated, &data->array);
	else if (data->format == FORMAT_RAW)
		ok = type_bytes(stated, data, in->err);
	return (ok &&
	        layout_adopt(stated, data->array.dtype, array_shape(&data->array), in->err)) ||
	       error_prefix(in->err, "%s: ", data->path);
}

/* A file that was decoded here must have stayed as it was meanwhile. Any other must stay so until
 * the daemon has read it, since the job's dtype and shape come from it. */
static bool hold_to_stamp(cJSON *buffer, const struct data_file *data, struct stamp stamp,
                          struct error *err)
{
	if (!data->array.is_copy) {
		stamp_add_to_buffer(buffer, stamp);
		return true;
	}
	return stamp_matches(stamp, stamp_of_path(data->path)) ||
	       error_set(err, ERR_INVALID, "%s: the file was changed while it was read",
	                 data->path);
}

static bool is_written(const struct job_file *file, const char *place, const char *key)
{
	for (const struct data_file *data = file->files; data; data = data->next) {
		const char *its_place = (data->joins ? data->joins : data)->draft.path;

		if (data->key && !strcmp(its_place, place) && (!key || !strcmp(data->key, key)))
			return true;
	}
	return false;
}

/* An output replaces the whole file, which looks like an update of one array. */
static bool check_none_dropped(const struct job_file *file, const struct data_file *data,
                               struct error *err)
{
	const struct archive_keys *keys = &data->extras.keys;
	char *place = keys->count ? path_resolve(data->path) : NULL;
	size_t i = place && is_written(file, place, NULL) ? 0 : keys->count;

	while (i < keys->count && is_written(file, place, keys->names[i]))
		i++;
	free(place);
	return i == keys->count ||
	       error_set(err, ERR_INVALID,
	                 "%s: the job's output would replace it, and its array \"%s\" would be "
	                 "lost; write another file",
	                 data->path, keys->names[i]);
}

static bool read_request(const struct job_file *file, const struct reader *in, const cJSON *buffer,
                         const struct known_layout *stated, struct file_request *request)
{
	cJSON *raw;

	*request = (struct file_request){.has_dtype = stated->has_dtype,
	                                 .dtype = stated->dtype,
	                                 .needs_image = file->mipmap};
	return job_file_key(in, buffer, &request->key) &&
	       job_file_member(in, buffer, "raw", &raw) && read_bool(in, raw, &request->is_raw);
}

/* Removes `key`, which the buffer's file or its output must have used by now. */
static bool take_key(const struct job_file *file, const struct reader *in, cJSON *buffer)
{
	const cJSON *key = json_get(buffer, "key");

	for (const struct data_file *data = file->files; key && data; data = data->next) {
		if (format_is_archive(data->format) && !strcmp(data->buffer, buffer->string)) {
			cJSON_DeleteItemFromObjectCaseSensitive(buffer, "key");
			return true;
		}
	}
	return !key || reader_fail(in, key, "`key` goes with a .npz or .safetensors file");
}

static bool resolve_input(struct job_file *file, const struct reader *in, cJSON *buffer)
{
	struct file_request request;
	struct known_layout stated;
	const char *path;
	cJSON *member;

	if (!job_file_member(in, buffer, "file", &member))
		return false;
	if (!member && json_get(buffer, "raw"))
		return reader_fail(in, json_get(buffer, "raw"), "`raw` goes with `file`");
	if (!member)
		return take_key(file, in, buffer);
	if (!job_file_check_sole_source(in, buffer, "file") ||
	    !job_file_path(file, in, member, &path) || !read_stated(file, in, buffer, &stated) ||
	    !read_request(file, in, buffer, &stated, &request))
		return false;

	struct data_file *data = job_file_add_data(file, buffer, path);
	struct stamp stamp = stamp_of_path(path);
	bool is_copied = file->copies_small_files && stamp.size <= MAX_COPIED_BYTES;
	if (!is_copied)
		stamp_await_tick(stamp);
	if (!format_read(path, &request, &file->arena, &data->format, &data->array, &data->extras,
	                 in->err) ||
	    !fit_to_buffer(file, in, buffer, &stated, data) ||
	    !check_none_dropped(file, data, in->err) ||
	    (is_copied && !array_copy(&data->array, in->err)) ||
	    !hold_to_stamp(buffer, data, stamp, in->err))
		return reader_locate(in, member);
	rewrite(buffer, data, stated.shape);
	return take_key(file, in, buffer);
}

bool resolve_inputs(struct job_file *file, const struct reader *in, cJSON *buffers)
{
	cJSON *buffer;

	/* Those with a `like` come second, as it may name another file's buffer. */
	for (int has_like = 0; has_like < 2; has_like++)
		cJSON_ArrayForEach (buffer, buffers)
			if (!!json_get(buffer, "like") == has_like &&
			    !resolve_input(file, in, buffer))
				return false;
	return true;
}
