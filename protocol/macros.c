#include "protocol/macros.h"

#define HAS_INCLUDE "__has_include"
#define TOOLKIT_WRAPPER "_CCCL_HAS_INCLUDE"

/* No #error can stand in a macro or for an #elif. Not every compiler quotes the string, so the
 * rest draws a complaint that the daemon knows. */
#define REFUSAL "\"" HAS_INCLUDE_REFUSAL "\" __has_cpp_attribute(0) "

struct macro {
	const char *name;
	const char *parameters; /* without the parentheses; NULL if it has none of those */
	const char *body;
	struct macro *next;
	struct macro *next_wrapper;
};

static const char *skip_space(const char *at)
{
	return at + (*at == ' ');
}

static bool read_macro(struct arena *arena, const char *directive, struct macro *macro)
{
	const char *operands = directive_operands(directive, "define");

	if (!operands)
		return false;

	const char *rest = operands + strcspn(operands, " (");
	const char *close = *rest == '(' ? strchr(rest, ')') : NULL;
	*macro = (struct macro){
	        .name = arena_copy(arena, operands, (size_t)(rest - operands)),
	        .parameters =
	                close ? arena_copy(arena, rest + 1, (size_t)(close - rest - 1)) : NULL,
	        .body = skip_space(close ? close + 1 : rest),
	};
	return true;
}

static const char *collect(void *context, const char *directive)
{
	struct macros *macros = context;
	struct macro macro;

	if (read_macro(macros->arena, directive, &macro)) {
		macro.body = arena_string(macros->arena, macro.body);
		macro.next = macros->all;
		macros->all = ARENA_NEW(macros->arena, struct macro, 1);
		*macros->all = macro;
	}
	return NULL;
}

void macros_collect(struct macros *macros, const char *code)
{
	directives_edit(macros->arena, code, collect, macros);
}

static bool is_wrapper(const struct macros *macros, struct span word)
{
	const struct macro *wrapper = macros->wrappers;

	while (wrapper && !word_is(word, wrapper->name))
		wrapper = wrapper->next_wrapper;
	return wrapper || word_is(word, HAS_INCLUDE) || word_is(word, TOOLKIT_WRAPPER);
}

/* What follows the parenthesis after the word, or else nothing. */
static const char *argument_of(struct span word)
{
	const char *open = skip_space(word_end(word));

	return *open == '(' ? skip_space(open + 1) : "";
}

/* Whether the macro leaves it to its user to name a header for this word of its body. */
static bool passes_on(const struct macro *macro, struct span word)
{
	if (!macro->parameters)
		return word_is(word, macro->body);

	struct span parameter = word_find(macro->parameters);
	const char *argument = argument_of(word);
	if (!parameter.size)
		parameter = (struct span){"__VA_ARGS__", strlen("__VA_ARGS__")};
	return !strchr(macro->parameters, ',') &&
	       !strncmp(argument, parameter.data, parameter.size) &&
	       *skip_space(argument + parameter.size) == ')';
}

static bool wraps(const struct macros *macros, const struct macro *macro)
{
	for (struct span word = word_find(macro->body); word.size; word = word_find(word_end(word)))
		if (is_wrapper(macros, word) && passes_on(macro, word))
			return true;
	return false;
}

void macros_find_wrappers(struct macros *macros)
{
	const struct macro *newest;

	do {
		newest = macros->wrappers;
		for (struct macro *macro = macros->all; macro; macro = macro->next) {
			if (wraps(macros, macro) &&
			    !is_wrapper(macros, (struct span){macro->name, strlen(macro->name)})) {
				macro->next_wrapper = macros->wrappers;
				macros->wrappers = macro;
			}
		}
	} while (newest != macros->wrappers);
}

bool macros_use(const struct macros *macros, const char *name)
{
	const struct macro *macro = macros->all;

	while (macro && !words_include(macro->body, name))
		macro = macro->next;
	return macro;
}

/* Within brackets, parameters are replaced. So are macros, on their way through another macro. */
static bool may_change(const struct macros *macros, const struct macro *within, struct span asker,
                       struct header_name name)
{
	if (name.is_quoted)
		return false;
	for (struct span word = word_find(within->parameters ?: ""); word.size;
	     word = word_find(word_end(word)))
		if (words_include(name.text, arena_copy(macros->arena, word.data, word.size)))
			return true;
	if (!within->name && word_is(asker, HAS_INCLUDE))
		return false;
	for (const struct macro *macro = macros->all; macro; macro = macro->next)
		if (!macro->parameters && words_include(name.text, macro->name))
			return true;
	return false;
}

const char *macros_settle_has_include(const struct macros *macros, const char *directive,
                                      header_finder *find, void *context)
{
	struct macro macro = {.body = directive_condition(directive)};
	const char *copied = directive;
	struct bytes out = {0};

	if (!macro.body && !read_macro(macros->arena, directive, &macro))
		return NULL;
	for (struct span word = word_find(macro.body), next; word.size; word = next) {
		struct header_name name = {0};
		const char *start = argument_of(word);
		const char *end = header_name_read(macros->arena, start, &name);
		bool asks = is_wrapper(macros, word) && !(macro.name && passes_on(&macro, word));

		next = word_find(end && *start == '<' ? end : word_end(word));
		if (word_is(word, "defined"))
			next = word_find(word_end(next));
		/* A condition has no other use for a header's name, so any macro around one will
		 * do. */
		if (!asks && (macro.name || !end))
			continue;
		if (end && may_change(macros, &macro, word, name))
			name.text = NULL;

		enum header_presence presence = find(context, macro.name, name);
		if (presence == HEADER_REFUSED) {
			bytes_append(&out, copied, (size_t)((const char *)word.data - copied));
			bytes_append_string(&out, REFUSAL);
			copied = word.data;
		} else if (presence != HEADER_UNKNOWN) {
			bytes_append(&out, copied, (size_t)(start - copied));
			bytes_append_string(&out, presence == HEADER_PRESENT ? "\"stddef.h\""
			                                                     : "\"gpud-absent.h\"");
			copied = end;
		}
	}
	const char *settled =
	        out.size ? arena_format(macros->arena, "%s%s", out.data, copied) : NULL;
	bytes_free(&out);
	return settled;
}
