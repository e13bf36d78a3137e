#include <float.h>
#include <math.h>

#include "client/lib/formats/cell.h"
#include "client/lib/formats/table.h"
#include "client/lib/formats/text.h"

#define CHUNK_BYTES (64 * KIB)

static void print_cell(struct bytes *out, enum dtype dtype, const char *element)
{
	size_t start = out->size;

	if (dtype == DTYPE_BOOL) {
		bytes_append(out, *element ? "1" : "0", 1);
		return;
	}
	if (dtype_class(dtype) == DTYPE_CLASS_FLOAT) {
		double value = number_load(dtype, element);

		if (cell_print_short(out, value, dtype != DTYPE_FLOAT64))
			return;
		/* At such a size, that failure means that nearly all the digits are needed. */
		if (fabs(value) > 1e-4 && fabs(value) < 1e14) {
			bytes_printf(out, "%.*g", DBL_DECIMAL_DIG, value);
			return;
		}
	}
	number_print(out, dtype, element);
	/* Only JSON needs quotes around NaN and long integers. */
	if (out->data[start] == '"') {
		out->size -= 2;
		memmove(out->data + start, out->data + start + 1, out->size - start);
	}
}

bool table_write(const struct array *array, char separator, int fd, struct error *err)
{
	size_t width = dtype_size(array->dtype);
	uint64_t count = array->size / width;
	uint64_t n_columns = array->rank == 2 ? array->sides[1] : 1;
	struct bytes text = {0};
	uint64_t offset = 0;
	bool ok = true;

	if (!table_takes(array->dtype, err))
		return false;
	if (array->rank > 2)
		return error_set(err, ERR_INVALID,
		                 "a table has at most two dimensions, not %s; use .npy",
		                 shape_text(array_shape(array)).text);

	locale_t callers = c_locale_enter();
	for (uint64_t i = 1; ok && i <= count; i++) {
		print_cell(&text, array->dtype, array->data + (i - 1) * width);
		bytes_append(&text, i % n_columns ? &separator : "\n", 1);
		if (text.size >= CHUNK_BYTES || i == count) {
			ok = array_write_part(fd, bytes_span(&text), &offset, err);
			bytes_clear(&text);
		}
	}
	c_locale_leave(callers);
	bytes_free(&text);
	return ok;
}
