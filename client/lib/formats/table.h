/* Tables of numbers in text: a row to a line, under any titles and column names. */
#pragma once

#include "base/bytes.h"
#include "client/lib/formats/array.h"

/* Whether some line holds only numbers. The text is a string, or the start of one. */
bool table_has_row(struct span text);

/* Refuses a complex dtype. */
bool table_takes(enum dtype dtype, struct error *err);

/* Takes UTF-8, which a NUL must follow. As with numpy.loadtxt, one row or one column gives one
 * dimension. The caller closes the array, also after a failure. */
bool table_parse(struct span text, enum dtype dtype, struct array *array, struct error *err);

/* Writes a mapped array at the start of `fd`. */
bool table_write(const struct array *array, char separator, int fd, struct error *err);
