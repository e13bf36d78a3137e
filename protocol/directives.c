#include "protocol/directives.h"

#include <ctype.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACES " \t\f\v"
/* These end a line, or may start a splice, a comment or a literal. */
#define SPECIALS "\n\\/\"'"

enum { MAX_RAW_DELIMITER = 16 };

const char *code_tidy(struct arena *arena, const char *code)
{
	if (!strncmp(code, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		code += strlen(BYTE_ORDER_MARK);
	if (!strchr(code, '\r'))
		return code;

	char *tidy = arena_allocate(arena, strlen(code) + 1);
	for (char *out = tidy; *code; code++)
		if (*code != '\r')
			*out++ = *code;
		else if (code[1] != '\n')
			*out++ = '\n';
	return tidy;
}

const char *code_surround(struct arena *arena, const char *before, const char *code,
                          const char *after)
{
	char *whole = arena_allocate(arena, strlen(before) + strlen(code) + strlen(after) + 1);

	stpcpy(stpcpy(stpcpy(whole, before), code), after);
	return whole;
}

/* The length of a backslash and the line end that it hides, or 0. */
static size_t splice_length(const char *at)
{
	return at[0] == '\\' && at[1] == '\n' ? 2 : 0;
}

static const char *skip_splices(const char *at)
{
	while (splice_length(at))
		at += splice_length(at);
	return at;
}

/* Where the two characters end if they come next, or NULL. A splice may lie between them. */
static const char *skip_pair(const char *at, const char *pair)
{
	if (*at != pair[0])
		return NULL;
	at = skip_splices(at + 1);
	return *at == pair[1] ? at + 1 : NULL;
}

/* Where `stop`, or else the line's end, comes. A backslash hides what follows it. */
static const char *find_in_line(const char *at, char stop)
{
	while (*at && *at != '\n' && *at != stop)
		at += splice_length(at) ?: 1U + (*at == '\\' && at[1]);
	return at;
}

static const char *skip_comment_body(const char *at)
{
	while (*(at = strchrnul(at, '*')) && !skip_pair(at, "*/"))
		at++;
	return skip_pair(at, "*/") ?: at;
}

static const char *skip_line_comment(const char *at)
{
	while (*(at = strchrnul(at, '\n')) && at[-1] == '\\')
		at++;
	return at;
}

/* Skips spaces and comments, but no line end outside them. */
static const char *skip_blanks(const char *at)
{
	for (const char *body;;) {
		at += strspn(at, SPACES);
		if ((body = skip_pair(at, "/*")))
			at = skip_comment_body(body);
		else if ((body = skip_pair(at, "//")))
			at = skip_line_comment(body);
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
			const char *found = strstr(at + 1, closing);

			return found ? found + strlen(closing) : strchr(at, '\0');
		}
	}
	/* In 1'000 the apostrophe opens nothing. */
	if (*at != '"' && (*at != '\'' || isalnum((unsigned char)previous)))
		return at + 1;

	const char *end = find_in_line(at + 1, *at);
	return end + (*end == *at);
}

static const char *skip_code(const char *start)
{
	const char *at = start;

	while (*(at += strcspn(at, SPECIALS)) && *at != '\n') {
		const char *next = skip_blanks(at + splice_length(at));

		at = next != at ? next : skip_token(at, at > start ? at[-1] : ' ');
	}
	return at;
}

static void append_without_splices(struct bytes *line, const char *at, const char *end)
{
	for (const char *splice; (splice = memmem(at, (size_t)(end - at), "\\\n", 2));
	     at = splice + 2)
		bytes_append(line, at, (size_t)(splice - at));
	bytes_append(line, at, (size_t)(end - at));
}

/* Whether a header's name comes next. Nothing in one opens a comment or a literal. */
static bool awaits_header_name(const struct bytes *line)
{
	enum include_kind kind;
	const char *operands = directive_inclusion(bytes_string(line), &kind);

	return operands && !*operands;
}

/* Reads what follows a # as the preprocessor sees it, and returns where it ends. */
static const char *read_directive(const char *at, struct bytes *line)
{
	char previous = ' ';

	bytes_clear(line);
	while (*(at = skip_splices(at)) && *at != '\n') {
		const char *next = skip_blanks(at);

		if (next != at) {
			previous = ' ';
		} else {
			size_t plain = strcspn(at, SPECIALS SPACES "<");

			if (*at == '<' && awaits_header_name(line))
				next = find_in_line(at, '>');
			else
				next = plain ? at + plain : skip_token(at, previous);
			if (previous == ' ' && line->size)
				bytes_append_string(line, " ");
			append_without_splices(line, at, next);
			previous = next[-1];
		}
		at = next;
	}
	return at;
}

/* Whether a directive may start here, or anything that spans lines. It has no branches. */
static unsigned char may_matter(const char *at)
{
	return (at[0] == '#') | ((at[0] == '%') & (at[1] == ':')) |
	       ((at[0] == '/') & (at[1] == '*')) | ((at[0] == 'R') & (at[1] == '"')) |
	       ((at[0] == '\\') & (at[1] == '\n'));
}

/* Returns the start of a line. A library's headers can have many megabytes of plain code, so that
 * is skipped in blocks, for which the compiler uses vector instructions. */
static const char *skip_plain_lines(const char *start, const char *end)
{
	enum { BLOCK = 32 };
	const char *at = start;

	for (; end - at > BLOCK; at += BLOCK) {
		unsigned char matters = 0;

		for (size_t i = 0; i < BLOCK; i++)
			matters |= may_matter(at + i);
		if (matters)
			break;
	}
	const char *line_end = memrchr(start, '\n', (size_t)(at - start));
	return line_end ? line_end + 1 : start;
}

static const char *skip_indent(const char *at)
{
	while (splice_length(at = skip_blanks(at)))
		at = skip_splices(at);
	return at;
}

static size_t count_line_ends(const char *at, const char *end)
{
	size_t count = 0;

	for (; (at = memchr(at, '\n', (size_t)(end - at))); at++)
		count++;
	return count;
}

const char *directives_edit_with_lines(struct arena *arena, const char *code,
                                       directive_editor *edit, void *context, size_t *number)
{
	struct bytes out = {0};
	struct bytes line = {0};
	const char *code_end = strchr(code, '\0');
	const char *copied = code;
	const char *counted = code;

	if (number)
		*number = 1;
	for (const char *start = code, *end; *start; start = end + (*end == '\n')) {
		const char *first = skip_indent(skip_plain_lines(start, code_end));
		const char *directive = *first == '#' ? first + 1 : skip_pair(first, "%:");

		end = directive ? read_directive(directive, &line) : skip_code(first);
		if (!directive)
			continue;
		if (number)
			*number += count_line_ends(counted, first);
		counted = first;

		const char *edited = edit(context, bytes_string(&line));
		if (!edited)
			continue;
		bytes_append(&out, copied, (size_t)(first - copied));
		bytes_printf(&out, "%s%s", *edited == ' ' ? "" : "#", edited);
		for (size_t i = count_line_ends(first, end); i; i--)
			bytes_append_string(&out, "\n");
		copied = end;
	}
	if (out.size)
		code = code_surround(arena, out.data, copied, "");
	bytes_free(&line);
	bytes_free(&out);
	return code;
}

const char *directives_edit(struct arena *arena, const char *code, directive_editor *edit,
                            void *context)
{
	return directives_edit_with_lines(arena, code, edit, context, NULL);
}

static const char *replace_pragma_once(void *replacement, const char *directive)
{
	const char *pragma = directive_operands(directive, "pragma");

	return pragma && directive_operands(pragma, "once") ? replacement : NULL;
}

const char *directives_define_once(struct arena *arena, const char *code, const char *macro)
{
	return directives_edit(arena, code, replace_pragma_once,
	                       arena_format(arena, "define %s", macro));
}

const char *directives_guard_once(struct arena *arena, const char *code, const char *macro)
{
	const char *edited = directives_define_once(arena, code, macro);

	/* The empty line is for a backslash at the code's end. */
	return edited == code
	               ? code
	               : code_surround(arena, arena_format(arena, "#ifndef %s\n#line 1\n", macro),
	                               edited, "\n\n#endif\n");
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

const char *directive_inclusion(const char *directive, enum include_kind *kind)
{
	static const char *const keywords[] = {
	        [INCLUDE_PLAIN] = "include",
	        [INCLUDE_NEXT] = "include_next",
	        [INCLUDE_IMPORT] = "import",
	};

	for (*kind = 0; *kind < ARRAY_LENGTH(keywords); ++*kind) {
		const char *operands = directive_operands(directive, keywords[*kind]);

		if (operands)
			return operands;
	}
	return NULL;
}

const char *header_name_read(struct arena *arena, const char *text, struct header_name *name)
{
	bool is_quoted = *text == '"';
	const char *end =
	        is_quoted || *text == '<' ? strchr(text + 1, is_quoted ? '"' : '>') : NULL;

	if (!end || end == text + 1)
		return NULL;
	*name = (struct header_name){arena_copy(arena, text + 1, (size_t)(end - text - 1)),
	                             .is_quoted = is_quoted};
	return end + 1;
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

	while (isalnum((unsigned char)at[length]) || at[length] == '_' || at[length] == '$' ||
	       !isascii(at[length]))
		length++;
	return length;
}

size_t token_length(const char *at)
{
	size_t length = word_length(at);

	/* To the preprocessor, 2.h is one number. */
	while (isdigit((unsigned char)*at) && at[length] == '.')
		length += 1 + word_length(at + length + 1);
	if (!strncmp(at, "##", 2))
		return 2;
	return length ?: (size_t)(skip_token(at, ' ') - at);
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
