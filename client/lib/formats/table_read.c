/* The first line of nothing but numbers settles the separator and the columns. Lines above it must
 * be titles or names, and every line below it must be like it. Whatever has two readings is
 * refused, with the way to tell them apart. */
#include <stdlib.h>

#include "base/utf8.h"
#include "client/lib/formats/cell.h"
#include "client/lib/formats/rows.h"
#include "client/lib/formats/table.h"
#include "client/lib/formats/text.h"

#define NOT_A_NUMBER                                                                              \
	"is not a number; write only numbers, without units or separators of thousands, and nan " \
	"for a missing one"

enum { MAX_SHOWN_BYTES = 40 };

struct layout {
	size_t line; /* the number of the first row's */
	char separator;
	struct row_survey row;
};

struct sighting {
	size_t line; /* 0 if there was none */
	struct span text;
};

struct table {
	struct layout layout;
	enum dtype dtype;
	struct bytes elements;
	uint64_t n_rows;
	struct row_survey names; /* of the last line above the rows */
	size_t names_line;
	struct error *err;

	/* What the cells tell of the way in which they were written. */
	char mark;
	struct sighting first_marked;
	bool is_mark_certain;
	bool has_fancy; /* a cell that is more than digits */
	bool has_padded;
	bool first_row_counts; /* it is 0, 1, 2 and so on */
	size_t n_marked_in_second_row;
};

/* Failing a line of numbers, gives the one that comes nearest, so that the error is about it. */
static bool find_layout(struct span text, struct layout *layout)
{
	struct lines_left left = rows_start(text);
	size_t best = 0;
	struct span line;

	*layout = (struct layout){0};
	while (rows_next_line(&left, &line)) {
		for (const char *separator = SEPARATORS; *separator; separator++) {
			if (!rows_may_split(line, *separator))
				continue;

			struct row_survey row = rows_survey(line, *separator);
			bool is_row = row.n_filled && row.n_numbers == row.n_filled;
			size_t score = 4 * row.n_numbers + (row.n_words < row.n_filled ? 2 : 0) +
			               (*separator != ' ');

			if (is_row || score > MAX(best, 1)) {
				*layout = (struct layout){left.number, *separator, row};
				best = score;
			}
			if (is_row)
				return true;
		}
	}
	return false;
}

bool table_has_row(struct span text)
{
	locale_t callers = c_locale_enter();
	struct layout layout;
	bool found = find_layout(text, &layout);

	c_locale_leave(callers);
	return found;
}

/* Says: line 3: "x" PROBLEM. */
static bool refuse(const struct table *table, struct sighting seen, const char *problem)
{
	char *start = string_format("%.*s", (int)MIN(seen.text.size, MAX_SHOWN_BYTES),
	                            (const char *)seen.text.data);
	struct bytes shown = {0};

	utf8_append_printable(&shown, start, "");
	error_format(table->err, ERR_INVALID, "line %zu: \"%s%s\" %s", seen.line,
	             bytes_string(&shown), seen.text.size > strlen(start) ? "..." : "", problem);
	bytes_free(&shown);
	free(start);
	return false;
}

static bool refuse_empty(const struct table *table, size_t line, size_t index)
{
	return error_set(table->err, ERR_INVALID,
	                 "line %zu: column %zu is empty; write nan for a missing number", line,
	                 index + 1);
}

/* Whether a line that is split this way could be a row with something wrong in it. */
static bool may_be_row(const struct layout *layout, struct span line, char separator)
{
	struct row_survey row = rows_survey(line, separator);
	size_t n_columns = layout->row.n_filled;
	bool is_own = separator == layout->separator;

	if (!row.n_numbers)
		return is_own && !row.n_words && row.n_filled == n_columns;
	if (separator != ' ')
		return !row.starts_with_word || row.n_filled >= n_columns;
	/* A title has more words than numbers. Over several columns, "Run 3" is one too. */
	return is_own && (!row.starts_with_word || row.n_filled == n_columns ||
	                  row.n_words + (n_columns > 1) <= row.n_numbers);
}

static bool refuse_heading(const struct table *table, struct sighting line)
{
	struct sighting seen = line;
	struct cell cell;

	while (rows_next_cell(&line.text, table->layout.separator, &seen.text))
		if (seen.text.size && !cell_parse(seen.text, &cell))
			break;
	return refuse(table, seen, NOT_A_NUMBER ". If the line is a heading, start it with \"# \"");
}

static bool read_heading(struct table *table, struct sighting line)
{
	const struct layout *layout = &table->layout;

	for (const char *separator = SEPARATORS; *separator; separator++)
		if ((*separator == layout->separator || rows_may_split(line.text, *separator)) &&
		    may_be_row(layout, line.text, *separator))
			return refuse_heading(table, line);
	table->names_line = line.line;
	table->names = rows_survey(line.text, layout->separator);
	return true;
}

static bool check_names(const struct table *table)
{
	const struct row_survey *names = &table->names;
	const struct row_survey *row = &table->layout.row;

	if (names->n_cells != row->n_cells)
		return true;
	if (!names->n_filled)
		return refuse_empty(table, table->names_line, 0);
	if (names->n_filled > row->n_filled)
		return error_set(table->err, ERR_INVALID,
		                 "line %zu: a column that has a name is empty; write nan for a "
		                 "missing number",
		                 table->layout.line);
	if (names->first_filled == row->first_filled + 1 && names->n_filled == row->n_filled - 1)
		return error_set(table->err, ERR_INVALID,
		                 "only its first column has no name, so that may hold row numbers; "
		                 "name it, or save the table without them (index=False in pandas)");
	return true;
}

static bool note_spelling(struct table *table, const struct cell *cell, struct sighting seen,
                          size_t column)
{
	table->has_fancy |= !cell->is_plain;
	table->has_padded |= cell->is_padded && column;
	if (!table->n_rows)
		table->first_row_counts &= cell->is_plain && cell->number.real == (double)column;
	if (!cell->mark)
		return true;
	if (!table->mark) {
		table->mark = cell->mark;
		table->first_marked = seen;
	}
	table->is_mark_certain |= !cell->may_group;
	table->n_marked_in_second_row += table->n_rows == 1;
	return cell->mark == table->mark ||
	       refuse(table, seen,
	              "has another decimal mark than the numbers before it; use either points or "
	              "commas, and no separators of thousands");
}

static bool read_cell(struct table *table, struct sighting seen, size_t column)
{
	size_t width = dtype_size(table->dtype);
	struct cell cell;

	if (!cell_parse(seen.text, &cell))
		return refuse(table, seen, NOT_A_NUMBER);
	if (cell.is_too_large)
		return refuse(table, seen, "is too large for any type");
	if (!number_store(&cell.number, table->dtype, bytes_reserve(&table->elements, width),
	                  table->err))
		return error_prefix(table->err, "line %zu: ", seen.line);
	bytes_commit(&table->elements, width);
	return note_spelling(table, &cell, seen, column);
}

/* Empty columns at either side are a spreadsheet's margins. */
static bool read_row(struct table *table, struct sighting line)
{
	const struct layout *layout = &table->layout;
	struct sighting cell = {.line = line.line};
	struct span rest = line.text;
	size_t n_filled = 0;

	if (layout->separator == ' ' && layout->row.n_filled == 1 &&
	    memchr(rest.data, ',', rest.size) && !memchr(rest.data, '"', rest.size))
		return refuse(
		        table, line,
		        "could be one number or two; write decimal points, or the same number of "
		        "columns in every row");
	for (size_t i = 0; rows_next_cell(&rest, layout->separator, &cell.text); i++) {
		bool is_margin = i - layout->row.first_filled >= layout->row.n_filled;

		if (!cell.text.size && !is_margin)
			return refuse_empty(table, line.line, i);
		if (cell.text.size && is_margin && i < layout->row.n_cells)
			return refuse_empty(table, layout->line, i);
		if (cell.text.size && !read_cell(table, cell, n_filled++))
			return false;
	}
	table->n_rows++;
	return n_filled == layout->row.n_filled ||
	       error_set(table->err, ERR_INVALID,
	                 "its rows differ in length: %zu on line %zu, and %zu on line %zu",
	                 layout->row.n_filled, layout->line, n_filled, line.line);
}

static bool check_one_reading(const struct table *table, struct sighting first_row)
{
	char separator = table->layout.separator;
	size_t n_columns = table->layout.row.n_filled;
	bool is_float = dtype_class(table->dtype) == DTYPE_CLASS_FLOAT;
	/* Semicolons go with decimal commas, and all else with points. */
	bool is_usual_mark = separator == ';' ? table->mark == ',' && is_float : table->mark == '.';

	if (table->mark && !table->is_mark_certain && !is_usual_mark)
		return refuse(table, table->first_marked,
		              "could have decimals or thousands; add a 0 to the decimals of one "
		              "number, or remove the separators of thousands");
	if (separator == ',' && table->layout.row.n_cells == 2 && n_columns == 2 &&
	    !table->has_fancy && (table->has_padded || (is_float && table->names.n_cells == 1)))
		return refuse(table, first_row,
		              "could be two numbers, or one with a decimal comma; end each line "
		              "with ; for one, or use ; between two");
	if (table->first_row_counts && n_columns > 1 && !table->names.n_cells &&
	    table->n_marked_in_second_row == n_columns)
		return refuse(table, first_row,
		              "could be a row, or the column names that pandas writes; start it "
		              "with \"# \" for names, or write 0.0 for a row");
	return true;
}

static bool read_lines(struct table *table, struct span text)
{
	struct lines_left left = rows_start(text);
	bool has_row = find_layout(text, &table->layout);
	struct sighting first_row = {0};
	struct span line;

	if (!table->layout.line)
		return error_set(table->err, ERR_INVALID, "it is text with no numbers");
	while (rows_next_line(&left, &line)) {
		struct sighting seen = {left.number, line};

		if (seen.line == table->layout.line)
			first_row = seen;
		if (first_row.line ? !read_row(table, seen) : has_row && !read_heading(table, seen))
			return false;
	}
	return check_names(table) && check_one_reading(table, first_row);
}

bool table_takes(enum dtype dtype, struct error *err)
{
	return dtype_class(dtype) != DTYPE_CLASS_COMPLEX ||
	       error_set(err, ERR_INVALID, "a table holds real numbers, not %s; use .npy",
	                 dtype_names[dtype]);
}

bool table_parse(struct span text, enum dtype dtype, struct array *array, struct error *err)
{
	struct table table = {.dtype = dtype, .err = err, .first_row_counts = true};
	locale_t callers = c_locale_enter();
	bool ok = table_takes(dtype, err) && read_lines(&table, text);
	uint64_t n_columns = table.layout.row.n_filled;

	c_locale_leave(callers);
	if (table.n_rows > 1 && n_columns > 1)
		*array = (struct array){dtype, 2, {table.n_rows, n_columns}, .fd = -1};
	else
		*array = (struct array){dtype, 1, {table.n_rows * n_columns}, .fd = -1};
	ok = ok && array_copy_in(array, bytes_span(&table.elements), err);
	bytes_free(&table.elements);
	return ok;
}
