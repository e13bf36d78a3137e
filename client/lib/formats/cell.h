/* A number as a table's cell spells it. */
#pragma once

#include "protocol/number.h"

struct cell {
	struct number number;
	char mark;         /* the decimal point or comma, or 0 */
	bool may_group;    /* that mark could also set off thousands, as in 1,234 */
	bool is_plain;     /* just digits, with or without a sign */
	bool is_padded;    /* with a leading zero, as in 05 */
	bool is_too_large; /* for a double */
};

/* Whether all of the text is one number. Call it in the C locale. */
bool cell_parse(struct span text, struct cell *cell);
/* Appends the fewest decimals that read back to the same double or, if `is_single`, float, and
 * does so many times faster than printf(). Fails if that takes an exponent or over 15 digits. */
bool cell_print_short(struct bytes *out, double value, bool is_single);
/* Whether text that is no number could be a column's name, and is not a spoilt or missing value. */
bool cell_is_word(struct span text);
