#include "client/lib/formats/rows.h"

#include <string.h>

#include "client/lib/formats/cell.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct lines_left rows_start(struct span text)
{
	struct lines_left left = {text.data, (const char *)text.data + text.size, 0};

	if (!strncmp(left.at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		left.at += strlen(BYTE_ORDER_MARK);
	if (left.end > left.at && left.end[-1] == '\x1a') /* how DOS ends a file */
		left.end--;
	return left;
}

static bool is_blank(char character)
{
	return character == ' ' || character == '\t';
}

/* A spreadsheet's #N/A or #DIV/0! is a cell, whose row must not vanish. */
static bool starts_comment(const char *at, const char *line)
{
	bool is_first = at == line + strspn(line, " \t");

	return (is_first || is_blank(at[-1])) &&
	       (at[1] < 'A' || at[1] > 'Z' || (at[2] >= 'a' && at[2] <= 'z'));
}

bool rows_next_line(struct lines_left *left, struct span *line)
{
	while (left->at < left->end) {
		const char *start = left->at;
		const char *end = start + strcspn(start, "\r\n");

		while (end < left->end && !*end)
			end += 1 + strcspn(end + 1, "\r\n");
		left->at = end + 1 + (*end == '\r' && end[1] == '\n');
		left->number++;
		end = MIN(end, left->end);

		const char *hash = memchr(start, '#', (size_t)(end - start));
		*line = (struct span){
		        start,
		        (size_t)((hash && starts_comment(hash, start) ? hash : end) - start)};
		/* This is how one column's missing value is written, and so is no empty row. */
		if (line->size == 2 && !strncmp(start, "\"\"", 2))
			return true;
		/* Excel takes a first line such as "sep=;" as a note to itself. */
		if (strspn(start, SEPARATORS "\"") < line->size && strncmp(start, "sep=", 4) != 0)
			return true;
	}
	return false;
}

static struct span trim(const char *start, const char *end)
{
	while (start < end &&
	       (is_blank(*start) || (end - start > 1 && !memcmp(start, NO_BREAK_SPACE, 2))))
		start += is_blank(*start) ? 1 : 2;
	while (start < end &&
	       (is_blank(end[-1]) || (end - start > 1 && !memcmp(end - 2, NO_BREAK_SPACE, 2))))
		end -= is_blank(end[-1]) ? 1 : 2;
	return (struct span){start, (size_t)(end - start)};
}

bool rows_next_cell(struct span *line, char separator, struct span *cell)
{
	const char *start = line->data;

	if (!start)
		return false;

	const char *end = start + line->size;
	char other = separator == ' ' ? '\t' : separator;
	while (start < end && (*start == ' ' || (*start == '\t' && separator != '\t')))
		start++;
	if (start == end && separator == ' ')
		return false;

	const char *at = start;
	bool has_quote = at < end && *at == '"';
	for (bool is_inside = false; has_quote && at < end && (is_inside || *at == '"'); at++)
		is_inside ^= *at == '"';
	while (at < end && *at != separator && *at != other)
		at++;
	*line = at < end ? (struct span){at + 1, (size_t)(end - at - 1)} : (struct span){0};
	*cell = trim(start, at);
	if (has_quote && cell->size > 1 && start[cell->size - 1] == '"')
		*cell = trim(start + 1, start + cell->size - 1);
	return true;
}

bool rows_may_split(struct span line, char separator)
{
	struct span inner = trim(line.data, (const char *)line.data + line.size);

	/* Between tabs a cell may be empty, or hold "1 234". A split at spaces would hide both. */
	if (separator == ' ')
		return !memchr(inner.data, '\t', inner.size);
	return memchr(inner.data, separator, inner.size);
}

struct row_survey rows_survey(struct span line, char separator)
{
	struct row_survey survey = {0};
	struct span text;
	struct cell cell;

	for (; rows_next_cell(&line, separator, &text); survey.n_cells++) {
		if (!text.size)
			continue;

		bool is_number = cell_parse(text, &cell);
		bool is_word = !is_number && cell_is_word(text);
		if (!survey.n_filled++) {
			survey.first_filled = survey.n_cells;
			survey.starts_with_word = is_word;
		}
		survey.n_numbers += is_number;
		survey.n_words += is_word;
	}
	return survey;
}
