#include "protocol/macros.h"

#define uthash_malloc(size) arena_allocate(macros->arena, size)
#define uthash_free(memory, size)
#include <uthash.h>

#define HAS_INCLUDE "__has_include"
#define HAS_INCLUDE_NEXT "__has_include_next"
#define TOOLKIT_WRAPPER "_CCCL_HAS_INCLUDE"

/* No #error can stand in a macro or for an #elif. Not every compiler quotes the string, so the
 * rest draws a complaint that the daemon knows. */
#define REFUSAL "\"" HAS_INCLUDE_REFUSAL "\" __has_cpp_attribute(0) "

/* A macro is found by its whole directive, and the latest of a name also by that name. */
struct macro_key {
	struct macro *macro;
	UT_hash_handle hh;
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

	const char *rest = operands + word_length(operands);
	const char *close = *rest == '(' ? strchr(rest, ')') : NULL;
	*macro = (struct macro){
	        .name = arena_copy(arena, operands, (size_t)(rest - operands)),
	        .parameters =
	                close ? arena_copy(arena, rest + 1, (size_t)(close - rest - 1)) : NULL,
	        .body = skip_space(close ? close + 1 : rest),
	};
	return true;
}

static struct macro_key *find_key(const struct macros *macros, struct span text)
{
	struct macro_key *key;

	HASH_FIND(hh, macros->keys, text.data, text.size, key);
	return key;
}

static struct macro_key *find_or_add_key(struct macros *macros, const char *text)
{
	size_t length = strlen(text);
	struct macro_key *key = find_key(macros, (struct span){text, length});

	if (!key) {
		text = arena_copy(macros->arena, text, length);
		key = ARENA_NEW(macros->arena, struct macro_key, 1);
		HASH_ADD_KEYPTR(hh, macros->keys, text, length, key);
	}
	return key;
}

const struct macro *macros_find(const struct macros *macros, struct span name)
{
	const struct macro_key *key = find_key(macros, name);

	return key ? key->macro : NULL;
}

const struct macro *macros_add(struct macros *macros, const char *directive)
{
	const char *operands = directive_operands(directive, "define");

	if (!operands || !word_length(operands))
		return NULL;

	struct macro_key *whole = find_or_add_key(macros, directive);
	if (whole->macro)
		return whole->macro;

	struct macro *macro = ARENA_NEW(macros->arena, struct macro, 1);
	read_macro(macros->arena, whole->hh.key, macro);
	struct macro_key *name = find_or_add_key(macros, macro->name);
	macro->namesake = name->macro;
	macro->number = macro->namesake ? macro->namesake->number + 1 : 1;
	macro->next = macros->all;
	return macros->all = whole->macro = name->macro = macro;
}

static const char *collect(void *macros, const char *directive)
{
	macros_add(macros, directive);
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
	return wrapper || word_is(word, HAS_INCLUDE) || word_is(word, HAS_INCLUDE_NEXT) ||
	       word_is(word, TOOLKIT_WRAPPER);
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
	if (!within->name && (word_is(asker, HAS_INCLUDE) || word_is(asker, HAS_INCLUDE_NEXT)))
		return false;
	for (struct span word = word_find(name.text); word.size; word = word_find(word_end(word)))
		for (const struct macro *macro = macros_find(macros, word); macro;
		     macro = macro->namesake)
			if (!macro->parameters)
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
		name.is_next = word_is(word, HAS_INCLUDE_NEXT);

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
