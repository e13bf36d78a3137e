/* Tells a file's format: by its content where that says, and otherwise by its name. */
#pragma once

#include "client/lib/formats/array.h"

#define RAW_HINT "take the file's bytes with \"raw\": true"

enum format {
	FORMAT_RAW,
	FORMAT_NPY,
	FORMAT_NPZ,
	FORMAT_SAFETENSORS,
	FORMAT_TABLE,
	FORMAT_PNG,
	FORMAT_JPEG,
	FORMAT_FOREIGN, /* well known, but not read: its bytes are not its numbers */
};

static inline bool format_is_image(enum format format)
{
	return format == FORMAT_PNG || format == FORMAT_JPEG;
}

static inline bool format_is_archive(enum format format)
{
	return format == FORMAT_NPZ || format == FORMAT_SAFETENSORS;
}

enum format format_of_path(const char *path);
/* What follows the last dot of the file's name, or "". */
const char *format_extension(const char *path);

/* Of a file that comes as bytes. Refuses one that gpud cannot read, or that is not what its name
 * says. A buffer that `wants_bytes` may take those of a foreign file that is named as one. */
bool format_detect(const char *path, const struct array *file, bool wants_bytes,
                   enum format *format, struct error *err);
