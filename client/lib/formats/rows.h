/* Splits a table's text into lines, and a line into cells. Nothing is copied. */
#pragma once

#include "base/base.h"

#define SEPARATORS ";\t|, " /* in the order in which they are tried */

/* The part of a text that is left, after which a NUL must come sooner or later. */
struct lines_left {
	const char *at;
	const char *end;
	size_t number; /* of the last line taken, from 1 */
};

struct lines_left rows_start(struct span text);
/* Skips comments, and lines with no filled cell. */
bool rows_next_line(struct lines_left *left, struct span *line);

/* Takes a cell from the front of `line`, without its padding and quotes. A space as the separator
 * stands for any run of spaces and tabs. */
bool rows_next_cell(struct span *line, char separator, struct span *cell);

/* What a line holds if it is split at one separator. */
struct row_survey {
	size_t first_filled; /* the index of that cell */
	size_t n_cells;
	size_t n_filled;
	size_t n_numbers;
	size_t n_words;
	bool starts_with_word;
};

/* Whether it makes sense to split the line there. */
bool rows_may_split(struct span line, char separator);
struct row_survey rows_survey(struct span line, char separator);
