/* An output's path becomes a region that grows: the new file itself, or memory for an image. */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "client/formats/npy.h"
#include "client/jobfile/job_file.h"

static bool open_output(const struct job_file *file, struct data_file *data, struct error *err)
{
	if (data->format == FORMAT_FOREIGN)
		return error_set(err, ERR_INVALID,
		                 "gpud does not write this format; use .npy, .png, .jpg or, for "
		                 "raw bytes, .bin");
	if (!draft_open(&data->draft, data->path, err))
		return false;
	for (const struct data_file *other = file->files; other != data; other = other->next)
		if (other->is_output && draft_collides(&other->draft, &data->draft))
			return error_set(err, ERR_INVALID, "\"%s\" is written there too",
			                 other->buffer);

	data->array.offset = data->format == FORMAT_NPY ? NPY_HEADER_BYTES : 0;
	data->array.fd = format_is_image(data->format) ? memfd_create("gpud-image", MFD_CLOEXEC)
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

	return text && strcmp(text, "true") != 0 && strcmp(text, "false") != 0 && strcmp(text, "-") != 0;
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

	if (!read_choice(&in, json_get(buffer, "dtype"), dtype_names, DTYPE_COUNT, &array->dtype) ||
	    !read_shape(&in, json_get(buffer, "shape"), &shape))
		return false;
	array->rank = shape.rank;
	memcpy(array->sides, shape.sides, shape.rank * sizeof(*shape.sides));
	return array_measure(array, err);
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

static bool write_rest(struct data_file *data, struct error *err)
{
	struct bytes header = {0};

	if (format_is_image(data->format))
		return array_map(&data->array, err) &&
		       format_write_image(data->format, &data->array, data->draft.fd, err);
	if (data->format == FORMAT_NPY)
		npy_print_header(&header, &data->array);
	bool ok = file_write_at(data->draft.fd, bytes_span(&header), 0) ||
	          error_set(err, ERR_INVALID, "cannot write it: %m");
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
		if (!data->is_output)
			continue;
		if (!draft_sync_folder(&data->draft, synced, err))
			return blame(data, err);
		synced = &data->draft;
	}
	return true;
}

bool job_file_finish(struct job_file *file, cJSON *result, struct error *err)
{
	/* No file is replaced until all of them are complete. */
	for (struct data_file *data = file->files; data; data = data->next)
		if (data->is_output && !(take_layout(file, data, result, err) &&
		                         write_rest(data, err) && draft_finish(&data->draft, err)))
			return blame(data, err);
	for (struct data_file *data = file->files; data; data = data->next) {
		cJSON *buffer = json_get(json_get(result, "buffers"), data->buffer);

		if (!data->is_output)
			continue;
		if (!draft_publish(&data->draft, err))
			return blame(data, err);
		cJSON_DeleteItemFromObjectCaseSensitive(buffer, "region");
		cJSON_DeleteItemFromObjectCaseSensitive(buffer, "byte_offset");
		cJSON_AddStringToObject(buffer, "file", data->path);
	}
	return sync_folders(file, err);
}
