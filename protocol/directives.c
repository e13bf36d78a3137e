#include "protocol/directives.h"

#include <ctype.h>

#define SPACES " \t\r\f\v"
/* These end a line, or may start a splice, a comment or a literal. */
#define SPECIALS "\n\\/\"'"

enum { MAX_RAW_DELIMITER = 16 };

/* The length of a backslash and the line end that it hides, or 0. */
static size_t splice_length(const char *at)
{
	if (*at != '\\')
		return 0;

	size_t length = 1 + (at[1] == '\r');
	return at[length] == '\n' ? length + 1 : 0;
}

/* Where `stop`, or else the line's end, comes. A backslash hides what follows it. */
static const char *find_in_line(const char *at, char stop)
{
	while (*at && *at != '\n' && *at != stop)
		at += splice_length(at) ?: 1U + (*at == '\\' && stop != '\n' && at[1]);
	return at;
}

static const char *skip_past(const char *at, const char *mark)
{
	const char *found = strstr(at, mark);

	return found ? found + strlen(mark) : strchr(at, '\0');
}

/* Skips spaces and comments, but no line end outside them. */
static const char *skip_blanks(const char *at)
{
	for (;;) {
		at += strspn(at, SPACES);
		if (at[0] == '/' && at[1] == '*')
			at = skip_past(at + 2, "*/");
		else if (at[0] == '/' && at[1] == '/')
			at = find_in_line(at, '\n');
		else
			return at;
	}
}

/* Skips a literal, or else one character. `previous` is the character before it. */
static const char *skip_token(const char *at, char previous)
{
	if (*at == '"' && previous == 'R') {
		size_t length = strcspn(at + 1, "()\\\"\n" SPACES);
		char closing[MAX_RAW_DELIMITER + sizeof(")\"")] = ")";

		if (at[1 + length] == '(' && length <= MAX_RAW_DELIMITER) {
			*(char *)mempcpy(closing + 1, at + 1, length) = '"';
			return skip_past(at + 1, closing);
		}
	}
	/* In 1'000 the apostrophe opens nothing. */
	if (*at != '"' && (*at != '\'' || isalnum((unsigned char)previous)))
		return at + 1;

	const char *end = find_in_line(at + 1, *at);
	return end + (*end == *at);
}

/* Reads a directive as the preprocessor sees it, and returns where it ends. Of any other line, only
 * the start is kept. */
static const char *read_line(const char *at, struct bytes *line)
{
	char previous = ' ';

	bytes_clear(line);
	while (*at && *at != '\n') {
		bool is_kept = !line->size || *line->data == '#';
		const char *next = skip_blanks(at);

		if (next != at) {
			previous = ' ';
		} else if (splice_length(at)) {
			next = at + splice_length(at);
		} else {
			size_t plain = strcspn(at, is_kept ? SPECIALS SPACES : SPECIALS);

			next = plain ? at + plain : skip_token(at, previous);
			if (is_kept && previous == ' ' && line->size)
				bytes_append_string(line, " ");
			if (is_kept)
				bytes_append(line, at, (size_t)(next - at));
			previous = next[-1];
		}
		at = next;
	}
	return at;
}

const char *directives_edit(struct arena *arena, const char *code, directive_editor *edit,
                            void *context)
{
	struct bytes out = {0};
	struct bytes line = {0};
	const char *copied = code;

	for (const char *start = code, *end; *start; start = end + (*end == '\n')) {
		end = read_line(start, &line);

		const char *text = bytes_string(&line);
		const char *edited = *text == '#' ? edit(context, skip_blanks(text + 1)) : NULL;
		if (!edited)
			continue;
		bytes_append(&out, copied, (size_t)(start - copied));
		bytes_printf(&out, "#%s", edited);
		for (const char *at = start; at < end; at++)
			bytes_append(&out, at, *at == '\n');
		copied = end;
	}
	if (out.size)
		code = arena_format(arena, "%s%s", out.data, copied);
	bytes_free(&line);
	bytes_free(&out);
	return code;
}

const char *directive_operands(const char *directive, const char *keyword)
{
	if (strncmp(directive, keyword, strlen(keyword)) != 0)
		return NULL;

	const char *rest = directive + strlen(keyword);
	return word_length(rest) ? NULL : rest + (*rest == ' ');
}

const char *directive_condition(const char *directive)
{
	return directive_operands(directive, "if") ?: directive_operands(directive, "elif");
}

const char *header_name_read(struct arena *arena, const char *text, struct header_name *name)
{
	size_t length = *text == '"' || *text == '<' ? strcspn(text + 1, "\"<>") : 0;

	if (!length || text[1 + length] != (*text == '"' ? '"' : '>'))
		return NULL;
	*name = (struct header_name){arena_copy(arena, text + 1, length), *text == '"'};
	return text + length + 2;
}

const char *header_name_beside(struct arena *arena, const char *includer, const char *name)
{
	char *rest =
	        arena_format(arena, "%.*s%s", (int)(basename(includer) - includer), includer, name);
	char *joined = arena_allocate(arena, strlen(rest) + sizeof("/"));
	char *end = joined;

	if (*name == '/')
		return NULL;
	for (const char *part; end && (part = strsep(&rest, "/"));) {
		if (!strcmp(part, ".."))
			end = memrchr(joined, '/', (size_t)(end - joined));
		else if (*part && strcmp(part, ".") != 0)
			end = stpcpy(stpcpy(end, "/"), part);
	}
	return end && end > joined ? arena_copy(arena, joined + 1, (size_t)(end - joined - 1))
	                           : NULL;
}

size_t word_length(const char *at)
{
	size_t length = 0;

	while (isalnum((unsigned char)at[length]) || at[length] == '_')
		length++;
	return length;
}

struct span word_find(const char *text)
{
	while (*text && !word_length(text))
		text = skip_token(text, ' ');
	return (struct span){text, word_length(text)};
}

bool word_is(struct span word, const char *name)
{
	return !strncmp(word.data, name, word.size) && !name[word.size];
}

const char *word_end(struct span word)
{
	return (const char *)word.data + word.size;
}

bool words_include(const char *text, const char *name)
{
	for (struct span word = word_find(text); word.size; word = word_find(word_end(word)))
		if (word_is(word, name))
			return true;
	return false;
}
