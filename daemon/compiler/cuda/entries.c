#include "daemon/compiler/cuda/entries.h"

#include "daemon/compiler/cuda/cubin.h"

#define ANONYMOUS "(anonymous namespace)::"

/* Where the trailing parameter list starts, or the end if there is none. */
static size_t name_length(const char *text)
{
	size_t length = strlen(text);
	int depth = 0;

	if (!length || text[length - 1] != ')')
		return length;
	do {
		length--;
		depth += (text[length] == ')') - (text[length] == '(');
	} while (length && depth);
	return length;
}

/* Without what C++ has no way to write, or does not need. */
static char *tidy(struct arena *arena, const char *text, const char *dropped)
{
	char *copy = arena_string(arena, text);

	for (char *at; (at = strstr(copy, dropped));)
		memmove(at, at + strlen(dropped), strlen(at + strlen(dropped)) + 1);
	return copy;
}

const char *entry_address(struct arena *arena, const char *entry)
{
	entry = tidy(arena, entry, ANONYMOUS);

	int length = (int)name_length(entry);
	if (!entry[length])
		return arena_format(arena, "&%s", entry);
	return arena_format(arena, "static_cast<void (*)%s>(&%.*s)", entry + length, length, entry);
}

const char *entry_name(struct arena *arena, const char *kernel)
{
	return tidy(arena, arena_copy(arena, kernel, name_length(kernel)), ANONYMOUS);
}

const char *variable_name(struct arena *arena, const char *variable)
{
	const char *name = tidy(arena, variable, ANONYMOUS);

	/* nvcc puts static variables into a namespace of its own making. */
	if (!strncmp(name, "_INTERNAL_", strlen("_INTERNAL_")) && strstr(name, "::"))
		name = strstr(name, "::") + strlen("::");
	return strchr(name, '(') ? NULL : name;
}

enum match { MATCH_NONE, MATCH_IN_NAMESPACE, MATCH_EXACT };

static enum match match(struct arena *arena, const char *entry, const char *symbol)
{
	char *wanted = tidy(arena, entry, " ");
	char *kernel = tidy(arena, demangle(arena, symbol), " ");

	if (!strcmp(entry, symbol))
		return MATCH_EXACT;
	if (!wanted[name_length(wanted)])
		kernel[name_length(kernel)] = '\0';
	if (!strchr(wanted, '<') && !strchr(wanted, '('))
		kernel[strcspn(kernel, "<")] = '\0';
	if (strlen(kernel) <= strlen(wanted))
		return strcmp(kernel, wanted) != 0 ? MATCH_NONE : MATCH_EXACT;

	const char *tail = kernel + strlen(kernel) - strlen(wanted);
	return !strcmp(tail, wanted) && tail[-1] == ':' ? MATCH_IN_NAMESPACE : MATCH_NONE;
}

bool entry_find(struct compilation *compilation, const char *entry, const char *const *symbols,
                size_t n_symbols, size_t *found)
{
	struct arena *arena = &compilation->arena;
	enum match best = MATCH_NONE;
	struct bytes list = {0};
	size_t n_best = 0;

	for (size_t i = 0; i < n_symbols; i++) {
		enum match quality = match(arena, entry, symbols[i]);

		n_best = quality > best ? 1 : n_best + (quality == best);
		if (quality > best)
			*found = i;
		best = MAX(best, quality);
	}
	if (best != MATCH_NONE && n_best == 1)
		return true;
	if (compilation->request.kernel.lacks_entry && n_symbols == 1) {
		*found = 0;
		return true;
	}

	for (size_t i = 0; i < n_symbols; i++)
		if (match(arena, entry, symbols[i]) == best)
			bytes_printf(&list, "%s%s", list.size ? "; " : "",
			             demangle(arena, symbols[i]));
	if (best != MATCH_NONE)
		error_format(&compilation->err, ERR_COMPILE,
		             "several kernels are called \"%s\"; set `entry` to one of: %s", entry,
		             list.data);
	else
		error_format(&compilation->err, ERR_COMPILE,
		             "there is no kernel \"%s\" (a template needs its arguments, as in "
		             "k<float>); %s%s",
		             entry,
		             n_symbols ? "set `entry` to one of: "
		                       : "the code has no plain kernels",
		             bytes_string(&list));
	bytes_free(&list);
	return false;
}
