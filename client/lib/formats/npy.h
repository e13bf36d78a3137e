/* NumPy's .npy files, in versions 1 to 3. */
#pragma once

#include "base/bytes.h"
#include "client/lib/formats/array.h"

#define NPY_MAGIC "\x93NUMPY"

/* What we write: room for any shape, since the data is in place before the shape is known. */
enum { NPY_HEADER_BYTES = 256 };

struct npy_header {
	struct array array; /* without a descriptor */
	bool is_big_endian;
	bool is_fortran;
};

/* Parses the Python dict that follows the file's preamble. */
bool npy_parse_header(const char *text, struct npy_header *header, struct error *err);

/* `array` comes as the file's bytes, not mapped. Its data stays there if it is in the right order.
 */
bool npy_read(struct array *array, struct error *err);
void npy_print_header(struct bytes *out, const struct array *array);
