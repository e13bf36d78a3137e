#include "daemon/compiler/cuda/declarations.h"

#include <ctype.h>
#include <stdio.h>

#include "daemon/compiler/cuda/standard.h"
#include "protocol/directives.h"

#define SPACE " \t\r\n"

struct scanner {
	struct arena *arena;
	const struct header *header;
	const char *text; /* from blank_out() */
	struct bytes found;
	const char *directive_end; /* of the last one that was met */
	int conditions;            /* how many #if are open */
	bool heads_template;       /* from `template` to its { or ; */
	int template_braces;       /* how many are open within a template */
	bool has_launch;
	bool needs_nvcc;
};

static const char *end_of_literal(const char *at)
{
	const char *end = at + 1;

	while (*end && *end != '\n' && *end != *at)
		end += 1 + (*end == '\\' && end[1]);
	return end + (*end == *at);
}

static const char *end_of_blank(const char *at, char previous)
{
	if (at[0] == '/' && at[1] == '/')
		return strchrnul(at, '\n');
	if (at[0] == '/' && at[1] == '*') {
		const char *end = strstr(at + 2, "*/");

		return end ? end + 2 : strchr(at, '\0');
	}
	if (*at == '"' || (*at == '\'' && !isalnum((unsigned char)previous)))
		return end_of_literal(at);
	return *at == '\\' ? at + 1 + (at[1] == '\r') + (at[1 + (at[1] == '\r')] == '\n') : at;
}

/* A copy with spaces for comments, literals and the line breaks that a backslash hides. */
static const char *blank_out(struct arena *arena, const char *text)
{
	char *copy = arena_string(arena, text);

	for (char *at = copy; *(at += strcspn(at, "/\"'\\"));) {
		size_t length = (size_t)(end_of_blank(at, (char)(at > copy ? at[-1] : ' ')) - at);

		memset(at, ' ', length);
		at += MAX(length, 1);
	}
	return copy;
}

static struct span word_at(const char *at)
{
	return (struct span){at, word_length(at)};
}

static bool is_one_of(const char *words, struct span word)
{
	for (struct span one = word_find(words); one.size; one = word_find(word_end(one)))
		if (one.size == word.size && !memcmp(one.data, word.data, word.size))
			return true;
	return false;
}

static const char *next_token(const char *at)
{
	at += MAX(word_length(at), 1);
	return at + strspn(at, SPACE);
}

/* The first of `stops` outside brackets, or else the end. */
static const char *find_outside(const char *at, const char *end, const char *stops)
{
	for (int depth = 0, angles = 0; at < end; at++) {
		if (!depth && (!angles || *at != ',') && strchr(stops, *at))
			return at;
		depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
		if (!depth)
			angles = MAX(angles + (*at == '<') - (*at == '>'), 0);
	}
	return end;
}

/* Such as __restrict__, or __launch_bounds__ with its arguments. */
static bool is_decoration(struct span word)
{
	return (word.size > 4 && !strncmp(word.data, "__", 2) &&
	        !strncmp(word_end(word) - 2, "__", 2)) ||
	       is_one_of("__restrict alignas class const enum noexcept struct typename "
	                 "volatile",
	                 word);
}

/* The ) of `(*rows)[4]` or `(*callback)(int)`, or NULL if no such thing starts here. */
static const char *end_of_declarator(const char *at, const char *end)
{
	if (*at != '(' || *next_token(at) != '*')
		return NULL;

	const char *close = find_outside(at + 1, end, ")");
	return close < end && next_token(close) < end && strchr("([", *next_token(close)) ? close
	                                                                                  : NULL;
}

/* The last word outside brackets, unless it can only be a type. */
static struct span declared_name(const char *at, const char *end, bool has_type)
{
	static const char types[] = "char double float int long short signed unsigned";
	struct span name = {"", 0};
	int depth = 0;

	for (const char *previous = " "; at < end; previous = at, at = next_token(at)) {
		const char *close = depth ? NULL : end_of_declarator(at, end);

		if (close)
			return declared_name(at + 1, close, true);
		depth += (strchr("(<[", *at) != NULL) - (strchr(")>]", *at) != NULL);
		if (depth || !word_length(at) || is_decoration(word_at(at)))
			continue;
		if (has_type && *previous != ':' && !is_one_of(types, word_at(at)))
			name = word_at(at);
		has_type = true;
	}
	return name;
}

static void add(struct scanner *scanner, struct span name, const char *end,
                struct declaration declaration)
{
	declaration.name = arena_copy(scanner->arena, name.data, name.size);
	declaration.header = scanner->header;
	declaration.end = (size_t)(end + 1 - scanner->text);
	bytes_append(&scanner->found, &declaration, sizeof(declaration));
}

static void read_parameters(struct arena *arena, const char *at, const char *end,
                            struct declaration *kernel)
{
	struct bytes names = {0};
	struct bytes types = {0};

	for (const char *comma; at < end && (at += strspn(at, SPACE)) < end; at = comma + 1) {
		comma = find_outside(at, end, ",");

		int length = (int)(find_outside(at, comma, "=") - at);
		struct span word = declared_name(at, at + length, false);
		const char *name = arena_copy(arena, word.data, word.size);

		bytes_append_string(&types, names.size ? ", " : "");
		if (*name)
			bytes_printf(&types, "decltype(%s)%s", name,
			             memmem(at, length, "...", 3) ? "..." : "");
		for (int i = 0; !*name && i < length; i++)
			bytes_append(&types, isspace((unsigned char)at[i]) ? " " : at + i, 1);
		bytes_append(&names, &name, sizeof(name));
	}
	kernel->parameters = arena_copy(arena, names.data, names.size);
	kernel->n_parameters = names.size / sizeof(char *);
	kernel->types = arena_string(arena, bytes_string(&types));
	bytes_free(&names);
	bytes_free(&types);
}

/* Blanks the directives of a list, and the branches that are not taken: each #if or #elif takes its
 * own if the next bit of `choices` is set. Returns their number, or -1 if they nest. */
static int choose_branches(char *list, unsigned choices)
{
	enum { OUTSIDE, SEEKING, TAKING, DONE } state = OUTSIDE;
	int count = 0;

	for (char *line = list; *(line += strspn(line, SPACE));) {
		size_t length = strcspn(line, "\n");
		struct span keyword = word_at(*line == '#' ? next_token(line) : "");
		bool opens = is_one_of("if ifdef ifndef", keyword);
		bool asks = opens || word_is(keyword, "elif");

		if (opens && state != OUTSIDE)
			return -1;
		if (word_is(keyword, "endif"))
			state = OUTSIDE;
		else if (!opens && state != SEEKING && is_one_of("elif else", keyword))
			state = DONE;
		else if (asks || word_is(keyword, "else"))
			state = !asks || choices & 1 ? TAKING : SEEKING;
		count += asks;
		choices >>= asks;
		if (*line == '#' || state == SEEKING || state == DONE)
			memset(line, ' ', length);
		line += length;
	}
	return count;
}

/* Conditions among the parameters make a declaration for each way that they can go. */
static void add_variants(struct scanner *scanner, struct span name, struct span list,
                         const char *body, struct declaration kernel)
{
	enum { MAX_CONDITIONS = 6 };
	int count = 0;

	for (unsigned choices = 0; choices < 1U << count; choices++) {
		char *text = arena_copy(scanner->arena, list.data, list.size);

		count = choose_branches(text, choices);
		if (count < 0 || count > MAX_CONDITIONS)
			return;
		read_parameters(scanner->arena, text, text + list.size, &kernel);
		kernel.types = NULL;
		add(scanner, name, body, kernel);
	}
}

/* From __global__ to the body. Of the lists in parentheses, the parameters come last. */
static void read_kernel(struct scanner *scanner, const char *at, const char *body)
{
	struct declaration kernel = {.is_kernel = true, .is_template = scanner->heads_template};
	struct span name = {0};
	const char *list = NULL;

	for (struct span word = word_at(at); at < body; at = next_token(at)) {
		if (word_length(at))
			word = word_at(at);
		if (*at == '(' && !is_decoration(word) && !word_is(word, "requires")) {
			name = word;
			list = at + 1;
		}
		if (*at == '(' || *at == '<')
			at = find_outside(at + 1, body, *at == '(' ? ")" : ">");
	}
	if (!list)
		return;

	struct span text = {list, (size_t)(find_outside(list, body, ")") - list)};
	if (list >= scanner->directive_end && memchr(list, '#', text.size)) {
		add_variants(scanner, name, text, body, kernel);
		return;
	}
	read_parameters(scanner->arena, list, list + text.size, &kernel);
	add(scanner, name, body, kernel);
}

/* Whether the words so far end in a list of parameters, or are about anything but a variable. */
static bool declares_no_variable(const char *at, const char *end)
{
	for (struct span word = word_at(at); at < end; at = next_token(at)) {
		if (word_length(at))
			word = word_at(at);
		if (word_is(word, "operator") || word_is(word, "__shared__") || *at == '#' ||
		    (*at == '(' && !is_decoration(word)))
			return true;
	}
	return false;
}

/* From __device__ or __constant__ on. Returns how far it has read. */
static const char *read_variables(struct scanner *scanner, const char *at, const char *limit)
{
	const char *head = at + strcspn(at, "={;");

	if (declares_no_variable(at, head))
		return head;

	const char *end = find_outside(at, limit, ";");
	for (const char *comma, *first = at; *end && at < end; at = comma + 1) {
		comma = find_outside(at, end, ",");

		const char *stop = find_outside(at, comma, "={");
		struct span name = declared_name(at, stop, at != first);

		/* In `float __constant__ taps[8]`, the type has gone before. */
		if (!name.size && *stop != '{')
			name = declared_name(at, stop, true);
		if (name.size)
			add(scanner, name, end,
			    (struct declaration){.types = arena_format(
			                                 scanner->arena, "decltype(&%.*s)",
			                                 (int)name.size, (const char *)name.data)});
	}
	return end;
}

/* Keeps track of what the token lies in. */
static void follow(struct scanner *scanner, const char *at)
{
	if (*at == '#' && at >= scanner->directive_end) {
		const char *keyword = next_token(at);

		scanner->directive_end = strchrnul(at, '\n');
		scanner->conditions += !strncmp(keyword, "if", strlen("if")) -
		                       is_one_of("endif", word_at(keyword));
	}
	if (at < scanner->directive_end)
		return;
	if (scanner->heads_template || scanner->template_braces)
		scanner->template_braces += (*at == '{') - (*at == '}');
	scanner->heads_template = is_one_of("template", word_at(at)) ||
	                          (scanner->heads_template && *at != '{' && *at != ';');
}

/* NVRTC passes over a launch in a template that nothing uses, but main() will use it. */
static bool calls_runtime(const struct scanner *scanner, const char *at)
{
	if (scanner->conditions || scanner->template_braces)
		return false;
	if (is_one_of("main", word_at(at)) && *next_token(at) == '(')
		return scanner->has_launch;
	return !strncmp(at, "<<<", strlen("<<<")) || is_one_of("cudaMalloc", word_at(at));
}

static void scan(struct scanner *scanner, const char *text, bool finds_variables)
{
	*scanner = (struct scanner){scanner->arena, scanner->header,
	                            blank_out(scanner->arena, text), .found = scanner->found};
	scanner->directive_end = scanner->text;
	scanner->has_launch = strstr(scanner->text, "<<<");

	const char *limit = strchr(scanner->text, '\0');
	for (const char *at = scanner->text; at < limit; at = next_token(at)) {
		follow(scanner, at);

		bool in_directive = at < scanner->directive_end;
		if (is_one_of("__global__", word_at(at))) {
			const char *end =
			        find_outside(at, in_directive ? scanner->directive_end : limit,
			                     in_directive ? "{;" : "{;#");

			if (*end == '{')
				read_kernel(scanner, at, end);
			at = end - 1;
		} else if (in_directive) {
			continue;
		} else if (finds_variables && !scanner->heads_template && *at == '_' &&
		           is_one_of("__constant__ __device__ __managed__", word_at(at))) {
			at = read_variables(scanner, at, limit) - 1;
		} else if (!scanner->needs_nvcc) {
			scanner->needs_nvcc = calls_runtime(scanner, at);
		}
	}
}

static const char *note_global_macro(void *found, const char *directive)
{
	*(bool *)found |=
	        directive_operands(directive, "define") && strstr(directive, "__global__");
	return NULL;
}

static bool may_hide_templates(struct arena *arena, const struct kernel_spec *kernel)
{
	bool has_macro = false;
	bool has_template = false;

	for (size_t i = 0; i <= kernel->n_headers; i++) {
		const struct header *header = i ? &kernel->headers[i - 1] : NULL;
		const char *text = header ? header->text : kernel->code.data;

		if (header && header_is_of_library(header->name))
			continue;
		has_template |= strstr(text, "template") != NULL;
		if (strstr(text, "__global__"))
			directives_edit(arena, text, note_global_macro, &has_macro);
	}
	return has_macro && has_template;
}

struct declarations declarations_find(struct compilation *compilation)
{
	const struct kernel_spec *kernel = &compilation->request.kernel;
	struct scanner scanner = {.arena = &compilation->arena};
	bool inspects = compilation->request.inspects;

	scan(&scanner, kernel->code.data, inspects);
	bool needs_nvcc = scanner.needs_nvcc;
	for (size_t i = 0; i < kernel->n_headers; i++) {
		const struct header *header = scanner.header = &kernel->headers[i];
		bool finds_variables = inspects && !header_is_of_library(header->name);

		if (finds_variables || strstr(header->text, "__global__"))
			scan(&scanner, header->text, finds_variables);
	}

	struct declarations found = {
	        arena_copy(&compilation->arena, scanner.found.data, scanner.found.size),
	        scanner.found.size / sizeof(struct declaration),
	        may_hide_templates(&compilation->arena, kernel), needs_nvcc};
	bytes_free(&scanner.found);
	return found;
}

static bool is_of_library(const struct declaration *declaration)
{
	return declaration->header && header_is_of_library(declaration->header->name);
}

/* Whether it is a kernel that may go by a name such as ns::k<8>. */
static bool declares(const struct declaration *declaration, const char *name)
{
	while (!strncmp(name + word_length(name), "::", 2))
		name += word_length(name) + 2;
	return declaration->is_kernel && word_is(word_at(name), declaration->name);
}

const char *declarations_other_kernel(const struct declarations *declarations, const char *entry)
{
	const char *name = NULL;

	for (size_t i = 0; i < declarations->count; i++) {
		const struct declaration *one = &declarations->list[i];

		if (!one->is_kernel)
			continue;
		if (!strcmp(one->name, entry))
			return NULL;
		if (is_of_library(one))
			continue;
		if (name && strcmp(name, one->name) != 0)
			return NULL;
		name = one->name;
	}
	return name;
}

bool declarations_have_other_template(const struct declarations *declarations, const char *kernel)
{
	for (size_t i = 0; i < declarations->count; i++) {
		const struct declaration *one = &declarations->list[i];

		if (one->is_template && !is_of_library(one) && !declares(one, kernel))
			return true;
	}
	return false;
}

const struct declaration *declarations_match(struct arena *arena,
                                             const struct declarations *declarations,
                                             const struct signature *signature)
{
	size_t count = signature->n_parameters;
	struct declaration *found = NULL;

	for (size_t i = 0; i < declarations->count; i++) {
		const struct declaration *one = &declarations->list[i];

		if (one->n_parameters != count || !declares(one, signature->name))
			continue;
		if (!found) {
			found = arena_copy(arena, one, sizeof(*one));
			found->parameters =
			        arena_copy(arena, one->parameters, count * sizeof(char *));
		}
		for (size_t j = 0; j < count; j++)
			if (strcmp(found->parameters[j], one->parameters[j]) != 0)
				found->parameters[j] = "";
	}
	return found;
}

void declaration_name_parameters(const struct declaration *declaration,
                                 struct parameter *parameters, size_t count)
{
	for (size_t i = 0; declaration && declaration->n_parameters == count && i < count; i++)
		snprintf(parameters[i].name, sizeof(parameters[i].name), "%s",
		         declaration->parameters[i]);
}
