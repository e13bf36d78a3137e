#include "client/lib/formats/formats.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "client/lib/formats/image.h"
#include "client/lib/formats/npy.h"
#include "client/lib/formats/table.h"
#include "client/lib/formats/text.h"

#define MAX_READ_BYTES (64 * GIB)

/* What comes through a pipe is gathered, since a region needs a file. */
static bool gather(struct array *array, struct error *err)
{
	struct array gathered = {DTYPE_UINT8, 1, .fd = -1};
	struct bytes contents = {0};
	bool ok = file_read_all(array->fd, "it", MAX_READ_BYTES, &contents, err);

	gathered.sides[0] = contents.size;
	ok = ok && array_copy_in(&gathered, bytes_span(&contents), err);
	bytes_free(&contents);
	array_replace(array, &gathered);
	return ok;
}

static bool open_bytes(const char *path, struct array *array, struct error *err)
{
	struct stat file;

	*array = (struct array){DTYPE_UINT8, 1, .fd = open(path, O_RDONLY | O_CLOEXEC)};
	if (array->fd < 0 || fstat(array->fd, &file))
		return error_set(err, ERR_INVALID, "cannot open it: %m");
	if (S_ISFIFO(file.st_mode))
		return gather(array, err);
	if (!S_ISREG(file.st_mode))
		return error_set(err, ERR_INVALID, "it is a folder or a device, not a file");
	array->size = array->sides[0] = file.st_size;
	return true;
}

/* For the formats in which no array lies as it is. */
static bool decode(enum format format, enum dtype dtype, struct arena *arena, struct array *array,
                   struct image_tags *tags, struct error *err)
{
	struct array decoded = NO_ARRAY;
	struct bytes file = {0};
	bool ok = file_read_all(array->fd, "it", MAX_READ_BYTES, &file, err);

	if (ok && format == FORMAT_TABLE)
		ok = text_to_utf8(&file, err) &&
		     table_parse(bytes_span(&file), dtype, &decoded, err);
	else if (ok)
		ok = (format == FORMAT_PNG ? png_decode : jpeg_decode)(bytes_span(&file), arena,
		                                                       &decoded, tags, err);
	bytes_free(&file);
	array_replace(array, &decoded);
	return ok;
}

static bool read_as(enum format format, const struct file_request *request, struct arena *arena,
                    struct array *array, struct file_extras *extras, struct error *err)
{
	switch (format) {
	case FORMAT_RAW:
		return true;
	case FORMAT_NPY:
		return npy_read(array, err);
	case FORMAT_NPZ:
		return npz_read(array, request->key, arena, &extras->keys, err);
	case FORMAT_SAFETENSORS:
		return safetensors_read(array, request->key, arena, &extras->keys, err);
	default:
		if (format == FORMAT_TABLE && !request->has_dtype)
			return error_set(
			        err, ERR_INVALID,
			        "it is read as a table in text, so the buffer needs `dtype`");
		return decode(format, request->dtype, arena, array, &extras->tags, err);
	}
}

bool format_read(const char *path, const struct file_request *request, struct arena *arena,
                 enum format *format, struct array *array, struct file_extras *extras,
                 struct error *err)
{
	bool wants_bytes = request->has_dtype && dtype_size(request->dtype) == 1;

	*format = FORMAT_RAW;
	*extras = (struct file_extras){0};
	if (!open_bytes(path, array, err) ||
	    !(request->is_raw || format_detect(path, array, wants_bytes, format, err)))
		return error_prefix(err, "%s: ", path);
	if (request->needs_image && !format_is_image(*format))
		return error_set(err, ERR_INVALID, "%s: expected a .png or a .jpg", path);
	if (read_as(*format, request, arena, array, extras, err))
		return true;

	/* It may be raw data that only looks like a format, or text whose characters are wanted. */
	if (format_of_path(path) == FORMAT_RAW || (*format == FORMAT_TABLE && wants_bytes)) {
		struct error cause = *err;

		error_format(err, cause.kind, "%s. Or " RAW_HINT, cause.message);
	}
	return error_prefix(err, "%s: ", path);
}

bool format_write_image(enum format format, const struct array *array,
                        const struct image_tags *tags, int fd, struct error *err)
{
	struct array image = *array;
	struct array converted = NO_ARRAY;
	struct bytes file = {0};

	if (!image_check(&image, err))
		return false;

	uint64_t channels =
	        image.sides[CHANNELS] - (format == FORMAT_JPEG && image.sides[CHANNELS] % 2 == 0);
	enum dtype dtype =
	        format == FORMAT_PNG && image.dtype == DTYPE_UINT16 ? DTYPE_UINT16 : DTYPE_UINT8;
	bool is_ready = dtype == image.dtype && channels == image.sides[CHANNELS];
	bool ok = (is_ready || image_convert(&image, dtype, channels, &converted, err)) &&
	          (format == FORMAT_PNG ? png_encode : jpeg_encode)(is_ready ? &image : &converted,
	                                                            tags, &file, err) &&
	          array_write_part(fd, bytes_span(&file), &(uint64_t){0}, err);
	array_close(&converted);
	bytes_free(&file);
	return ok;
}
