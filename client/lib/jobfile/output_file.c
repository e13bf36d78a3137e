/* An output's path becomes a region that grows: the new file itself, or memory if the array must
 * be encoded. Outputs with the path of one archive share the first one's draft. */
#include <fcntl.h>
#include <strings.h>
#include <sys/mman.h>

#include "client/lib/formats/npy.h"
#include "client/lib/formats/table.h"
#include "client/lib/jobfile/job_file.h"

enum { MAX_KEY_BYTES = 4096 };

static bool is_encoded(enum format format)
{
	return format != FORMAT_RAW && format != FORMAT_NPY;
}

static bool has_draft(const struct data_file *data)
{
	return data->is_output && !data->joins;
}

static bool share_or_refuse(const struct job_file *file, struct data_file *data, struct error *err)
{
	for (const struct data_file *other = file->files; other != data; other = other->next) {
		if (!other->path || !other->is_output ||
		    !(data->joins
		              ? other->joins == data->joins
		              : has_draft(other) && draft_collides(&other->draft, &data->draft)))
			continue;
		if (!data->key || other->format != data->format)
			return error_set(err, ERR_INVALID, "\"%s\" is written there too",
			                 other->buffer);
		if (!strcmp(other->key, data->key))
			return error_set(err, ERR_INVALID,
			                 "\"%s\" is written there too, with the same `key`",
			                 other->buffer);
		if (!data->joins) {
			data->joins = other;
			draft_close(&data->draft);
		}
	}
	return true;
}

static bool open_output(const struct job_file *file, struct data_file *data, struct error *err)
{
	if (data->format == FORMAT_FOREIGN)
		return error_set(
		        err, ERR_INVALID,
		        "gpud does not write this format; use .npy, .npz, .safetensors, .csv, "
		        ".tsv, .txt, .png, .jpg or, for raw bytes, .bin");
	if (data->key && strlen(data->key) > MAX_KEY_BYTES)
		return error_set(err, ERR_LIMIT, "a `key` has at most %d bytes", MAX_KEY_BYTES);
	if (!draft_open(&data->draft, data->path, err) || !share_or_refuse(file, data, err))
		return false;

	data->array.offset = data->format == FORMAT_NPY ? NPY_HEADER_BYTES : 0;
	data->array.fd = is_encoded(data->format) ? memfd_create("gpud-output", MFD_CLOEXEC)
	                                          : fcntl(data->draft.fd, F_DUPFD_CLOEXEC, 0);
	return data->array.fd >= 0 || error_set(err, ERR_INVALID, "cannot open it: %m");
}

static void point_at_region(cJSON *buffer, const struct data_file *data)
{
	cJSON *output = cJSON_CreateObject();

	cJSON_AddStringToObject(output, "region", data->region);
	cJSON_AddNumberToObject(output, "byte_offset", (double)data->array.offset);
	cJSON_AddTrueToObject(output, "grow");
	json_set(buffer, "output", output);
}

bool job_file_capture(struct job_file *file, const char *buffer, struct error *err)
{
	cJSON *json = json_get(json_get(file->json, "buffers"), buffer);
	struct data_file *data = job_file_add_data(file, json, NULL);

	data->is_output = true;
	data->array.fd = memfd_create("gpud-output", MFD_CLOEXEC);
	point_at_region(json, data);
	return data->array.fd >= 0 ||
	       error_set(err, ERR_INVALID, "cannot get memory for the result: %m");
}

bool output_is_path(const cJSON *output)
{
	const char *text = cJSON_GetStringValue(output);

	return text && strcmp(text, "true") != 0 && strcmp(text, "false") != 0 &&
	       strcmp(text, "-") != 0;
}

bool resolve_output(struct job_file *file, const struct reader *in, cJSON *buffer)
{
	const char *path;
	cJSON *member;

	if (!job_file_member(in, buffer, "output", &member))
		return false;
	if (!cJSON_IsString(member))
		return true;
	if (!strcmp(member->valuestring, "-"))
		return reader_fail(in, member,
		                   "a result cannot go to standard output as a file; give a path");
	if (!output_is_path(member))
		return reader_fail(in, member, "write %s without quotes, or give a file's path",
		                   member->valuestring);
	if (!job_file_path(file, in, member, &path))
		return false;

	struct data_file *data = job_file_add_data(file, buffer, path);
	data->is_output = true;
	data->format = format_of_path(path);
	if (format_is_archive(data->format)) {
		data->key = data->buffer;
		if (!job_file_key(in, buffer, &data->key))
			return false;
	}
	if (!open_output(file, data, in->err)) {
		error_format_prefix(in->err, "%s: ", path);
		return reader_locate(in, member);
	}
	point_at_region(buffer, data);
	return true;
}

static bool take_layout(struct job_file *file, struct data_file *data, const cJSON *result,
                        struct error *err)
{
	const cJSON *buffer = json_get(json_get(result, "buffers"), data->buffer);
	struct reader in = {result, &file->arena, err};
	struct array *array = &data->array;
	struct shape shape;

	return read_choice(&in, json_get(buffer, "dtype"), dtype_names, DTYPE_COUNT,
	                   &array->dtype) &&
	       read_shape(&in, json_get(buffer, "shape"), &shape) &&
	       array_set_shape(array, shape, err);
}

const struct array *job_file_captured(struct job_file *file, const char *buffer,
                                      const cJSON *result, struct error *err)
{
	struct data_file *data = file->files;

	while (!data->is_output || strcmp(data->buffer, buffer) != 0)
		data = data->next;
	return take_layout(file, data, result, err) && array_map(&data->array, err) ? &data->array
	                                                                            : NULL;
}

static bool is_input_image(const struct data_file *data)
{
	return !data->is_output && format_is_image(data->format);
}

bool job_file_write_level(const struct job_file *file, const struct array *image, int fd,
                          struct error *err)
{
	const struct data_file *source = file->files;
	struct array restored = NO_ARRAY;

	while (!is_input_image(source))
		source = source->next;

	/* A level has its source's name, which may promise another format than the source has. */
	enum format named = format_of_path(source->path);
	const struct image_tags *tags = &source->extras.tags;
	bool ok = (!source->is_recoded ||
	           tags_from_srgb(tags, image, source->stored_dtype, &restored, err)) &&
	          format_write_image(format_is_image(named) ? named : source->format,
	                             source->is_recoded ? &restored : image, tags, fd, err);
	array_close(&restored);
	return ok;
}

/* Those of the buffer's own image, or of the one that it is `like`. Failing that, those on which
 * all the job's tagged images agree. */
static const struct image_tags *choose_tags(const struct job_file *file, const char *buffer)
{
	static const struct image_tags none;
	const cJSON *buffers = json_get(file->json, "buffers");
	const struct image_tags *agreed = &none;

	for (int left = cJSON_GetArraySize(buffers); buffer && left >= 0; left--) {
		for (const struct data_file *data = file->files; data; data = data->next)
			if (is_input_image(data) && !strcmp(data->buffer, buffer))
				return &data->extras.tags;
		buffer = json_get_string(json_get(buffers, buffer), "like");
	}
	for (const struct data_file *data = file->files; data; data = data->next) {
		if (!is_input_image(data) || tags_equal(&data->extras.tags, &none))
			continue;
		if (agreed != &none && !tags_equal(&data->extras.tags, agreed))
			return &none;
		agreed = &data->extras.tags;
	}
	return agreed;
}

static bool write_archive(const struct data_file *first, struct error *err)
{
	struct bytes arrays = {0};

	for (const struct data_file *data = first; data; data = data->next)
		if (data == first || data->joins == first)
			bytes_append(&arrays, &(struct named_array){data->key, &data->array},
			             sizeof(struct named_array));
	bool ok = (first->format == FORMAT_NPZ ? npz_write : safetensors_write)(
	        (struct named_array *)arrays.data, arrays.size / sizeof(struct named_array),
	        first->draft.fd, err);
	bytes_free(&arrays);
	return ok;
}

static char separator_of(const char *path)
{
	const char *extension = format_extension(path);

	return (char)(!strcasecmp(extension, "csv")   ? ','
	              : !strcasecmp(extension, "tsv") ? '\t'
	                                              : ' ');
}

static bool write_rest(const struct job_file *file, const struct data_file *data, struct error *err)
{
	struct bytes header = {0};

	if (format_is_image(data->format))
		return format_write_image(data->format, &data->array,
		                          choose_tags(file, data->buffer), data->draft.fd, err);
	if (format_is_archive(data->format))
		return write_archive(data, err);
	if (data->format == FORMAT_TABLE)
		return table_write(&data->array, separator_of(data->path), data->draft.fd, err);
	if (data->format == FORMAT_NPY)
		npy_print_header(&header, &data->array);
	bool ok = array_write_part(data->draft.fd, bytes_span(&header), &(uint64_t){0}, err);
	bytes_free(&header);
	return ok;
}

static bool blame(const struct data_file *data, struct error *err)
{
	error_format_prefix(err, "%s: ", data->path);
	return error_locate(err, "buffers.%s.output", data->buffer);
}

static bool sync_folders(const struct job_file *file, struct error *err)
{
	const struct draft *synced = NULL;

	for (const struct data_file *data = file->files; data; data = data->next) {
		if (!has_draft(data))
			continue;
		if (!draft_sync_folder(&data->draft, synced, err))
			return blame(data, err);
		synced = &data->draft;
	}
	return true;
}

bool job_file_finish(struct job_file *file, cJSON *result, struct error *err)
{
	for (struct data_file *data = file->files; data; data = data->next)
		if (data->is_output &&
		    !(take_layout(file, data, result, err) &&
		      (!is_encoded(data->format) || array_map(&data->array, err))))
			return blame(data, err);
	/* No file is replaced until all of them are complete. */
	for (struct data_file *data = file->files; data; data = data->next)
		if (has_draft(data) &&
		    !(write_rest(file, data, err) && draft_finish(&data->draft, err)))
			return blame(data, err);
	for (struct data_file *data = file->files; data; data = data->next) {
		cJSON *buffer = json_get(json_get(result, "buffers"), data->buffer);

		if (!data->is_output)
			continue;
		if (has_draft(data) && !draft_publish(&data->draft, err))
			return blame(data, err);
		cJSON_DeleteItemFromObjectCaseSensitive(buffer, "region");
		cJSON_DeleteItemFromObjectCaseSensitive(buffer, "byte_offset");
		cJSON_AddStringToObject(buffer, "file", data->path);
		if (data->key)
			cJSON_AddStringToObject(buffer, "key", data->key);
	}
	return sync_folders(file, err);
}
