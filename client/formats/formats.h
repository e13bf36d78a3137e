/* Arrays in files, whatever their format. */
#pragma once

#include "client/formats/array.h"

enum format {
	FORMAT_RAW,
	FORMAT_NPY,
	FORMAT_PNG,
	FORMAT_JPEG,
	FORMAT_FOREIGN, /* text, an archive, another kind of image: its bytes are not its numbers */
};

enum format format_of_path(const char *path);

static inline bool format_is_image(enum format format)
{
	return format == FORMAT_PNG || format == FORMAT_JPEG;
}

/* Opens a file as an array. A raw or foreign one comes as bytes, and an image comes mapped.
 * The caller closes the array, also after a failure. */
bool format_read(const char *path, enum format *format, struct array *array, struct error *err);

/* Writes a mapped array as an image, at the start of `fd`. */
bool format_write_image(enum format format, const struct array *array, int fd, struct error *err);
