/* Arrays in files, whatever their format. */
#pragma once

#include "client/lib/formats/archive.h"
#include "client/lib/formats/detect.h"
#include "client/lib/formats/tags.h"

/* What a buffer asks of its file. */
struct file_request {
	const char *key; /* in an archive, or NULL */
	bool is_raw;     /* whatever the file holds */
	bool needs_image;
	bool has_dtype;
	enum dtype dtype;
};

/* What else the file turned out to hold. */
struct file_extras {
	struct image_tags tags;
	struct archive_keys keys;
};

/* Opens a file as an array. A raw one comes as bytes, and an image comes mapped.
 * The caller closes the array, also after a failure. */
bool format_read(const char *path, const struct file_request *request, struct arena *arena,
                 enum format *format, struct array *array, struct file_extras *extras,
                 struct error *err);

/* Writes a mapped array as an image, at the start of `fd`. */
bool format_write_image(enum format format, const struct array *array,
                        const struct image_tags *tags, int fd, struct error *err);
