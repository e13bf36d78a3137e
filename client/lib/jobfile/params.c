#include "client/lib/jobfile/params.h"

#include <stdlib.h>
#include <uthash.h>

#include "base/suggest.h"
#include "protocol/reader.h"

enum { MAX_COMBINATIONS = 100000 };

/* A name that the job has in a ${NAME}. It is the entry's key. */
struct reference {
	UT_hash_handle hh;
};

/* A value is JSON if it parses as such, and else a string. */
static cJSON *parse_settings(const char *const *settings, size_t count, struct error *err)
{
	cJSON *fixed = cJSON_CreateObject();

	for (size_t i = 0; fixed && i < count; i++) {
		char *name = string_copy(settings[i]);
		char *text = strchr(name, '=');

		if (text) {
			*text++ = '\0';
			cJSON *value = json_parse(text, strlen(text), NULL, err);
			json_set(fixed, name,
			         value ? value : cJSON_CreateString(settings[i] + (text - name)));
		} else {
			error_format(err, ERR_INVALID, "-P takes NAME=VALUE, not \"%s\"", name);
			cJSON_Delete(fixed);
			fixed = NULL;
		}
		free(name);
	}
	return fixed;
}

static void add_products(const cJSON *list, const cJSON *fixed, cJSON *partial, cJSON *combinations,
                         size_t *room)
{
	const cJSON *value;

	if (!list) {
		cJSON_AddItemToArray(combinations, cJSON_Duplicate(partial, true));
		--*room;
		return;
	}
	cJSON_ArrayForEach (value, list) {
		if (!*room || (value != list->child && json_get(fixed, list->string)))
			return;
		json_set(partial, list->string, cJSON_Duplicate(value, true));
		add_products(list->next, fixed, partial, combinations, room);
	}
}

static bool list_combinations(const struct reader *in, const cJSON *params, const cJSON *fixed,
                              size_t room, cJSON *combinations)
{
	struct key_index names;
	const cJSON *item;

	if (cJSON_IsArray(params)) {
		cJSON_ArrayForEach (item, params) {
			if (!read_names(in, item, "parameter", &names))
				return false;
			if (room && room--)
				cJSON_AddItemToArray(combinations, cJSON_Duplicate(item, true));
		}
		return params->child ||
		       reader_fail(in, params, "expected at least one combination");
	}
	if (!read_names(in, params, "parameter", &names))
		return false;
	cJSON_ArrayForEach (item, params)
		if (!cJSON_IsArray(item) || !item->child)
			return reader_fail(in, item, "expected a list of values");

	cJSON *partial = cJSON_CreateObject();
	add_products(params ? params->child : NULL, fixed, partial, combinations, &room);
	cJSON_Delete(partial);
	return true;
}

static bool unknown_name(const char *name, const cJSON *combination, struct error *err)
{
	struct suggestion suggestion = {.typed = name};
	const cJSON *known;

	cJSON_ArrayForEach (known, combination)
		suggestion_consider(&suggestion, known->string);
	return error_set(err, ERR_INVALID, "`params` has no \"%.64s\"%s%s", name,
	                 suggestion.best ? "; the nearest is " : "",
	                 suggestion.best ? suggestion.best : "");
}

static bool fix_values(cJSON *combinations, const cJSON *fixed, struct error *err)
{
	cJSON *combination;
	const cJSON *value;

	if (cJSON_GetArraySize(combinations) > MAX_COMBINATIONS)
		return error_set(err, ERR_LIMIT, "`params` has over %d combinations",
		                 MAX_COMBINATIONS);
	cJSON_ArrayForEach (combination, combinations) {
		cJSON_ArrayForEach (value, fixed) {
			if (!json_get(combination, value->string))
				return unknown_name(value->string, combination, err);
			cJSON_ReplaceItemInObjectCaseSensitive(combination, value->string,
			                                       cJSON_Duplicate(value, true));
		}
	}
	return true;
}

/* The name in the first ${NAME} of a text, or NULL. `start` and `end` enclose the whole of it. */
static const char *find_reference(struct arena *arena, const char *text, const char **start,
                                  const char **end)
{
	*start = strstr(text, "${");
	*end = *start ? strchr(*start, '}') : NULL;
	if (!*end)
		return NULL;
	++*end;
	return arena_copy(arena, *start + strlen("${"), (size_t)(*end - *start) - strlen("${}"));
}

/* Gives each string that may hold references to `visit`, which may replace it. */
struct walk {
	const struct reader *in;
	bool (*visit)(struct walk *walk, cJSON *container, cJSON *string);
	const cJSON *combination;
	struct reference *references;
};

static bool walk_within(struct walk *walk, cJSON *container, bool is_kernel, bool holds_kernels)
{
	bool is_root = container == walk->in->root;

	for (cJSON *item = container->child, *next; item; item = next) {
		const char *key = item->string ? item->string : "";

		next = item->next;
		if ((is_kernel && (!strcmp(key, "source") || !strcmp(key, "headers"))) ||
		    (is_root && !strcmp(key, "params")))
			continue;
		if (cJSON_IsString(item) && strstr(item->valuestring, "${")
		            ? !walk->visit(walk, container, item)
		            : !walk_within(walk, item, holds_kernels,
		                           is_root && !strcmp(key, "kernels")))
			return false;
	}
	return true;
}

static bool note_references(struct walk *walk, UNUSED cJSON *container, cJSON *string)
{
	struct arena *arena = walk->in->arena;
	const char *rest = string->valuestring;
	struct reference *reference;
	const char *start;

	for (const char *name; (name = find_reference(arena, rest, &start, &rest));) {
		HASH_FIND_STR(walk->references, name, reference);
		if (reference)
			continue;
		reference = ARENA_NEW(arena, struct reference, 1);
		HASH_ADD_KEYPTR(hh, walk->references, name, strlen(name), reference);
	}
	return true;
}

static bool is_used(const struct walk *walk, const char *name)
{
	struct reference *reference;

	HASH_FIND_STR(walk->references, name, reference);
	return reference;
}

/* `names` has a member for each. If it also lacks a name that the job uses, that is likely a typo,
 * which substitution explains better. */
static bool check_names_used(const struct walk *walk, const cJSON *names)
{
	const cJSON *unused = NULL;
	unsigned n_used = 0;
	const cJSON *name;

	cJSON_ArrayForEach (name, names) {
		if (is_used(walk, name->string))
			n_used++;
		else if (!unused)
			unused = name;
	}
	if (!unused || n_used < HASH_COUNT(walk->references))
		return true;
	return reader_fail(walk->in, unused,
	                   "nothing uses the param %s; a kernel's code sees it only through "
	                   "\"defines\": {\"%s\": \"${%s}\"}",
	                   unused->string, unused->string, unused->string);
}

static bool check_used(const struct reader *in, cJSON *job, const cJSON *params)
{
	struct walk walk = {in, note_references, NULL, NULL};
	bool ok = walk_within(&walk, job, false, false);

	if (cJSON_IsArray(params))
		for (const cJSON *names = params->child; ok && names; names = names->next)
			ok = check_names_used(&walk, names);
	else
		ok = check_names_used(&walk, params);
	HASH_CLEAR(hh, walk.references);
	return ok;
}

const char *params_find_idle(cJSON *job, const cJSON *combinations)
{
	struct arena arena = {0};
	struct walk walk = {&(struct reader){job, &arena, NULL}, note_references, NULL, NULL};
	const char *idle = NULL;
	const cJSON *combination;
	const cJSON *value;

	walk_within(&walk, job, false, false);
	cJSON_ArrayForEach (combination, combinations)
		cJSON_ArrayForEach (value, combination)
			if (!idle && !is_used(&walk, value->string) &&
			    !cJSON_Compare(value, json_get(combinations->child, value->string),
			                   true))
				idle = value->string;
	HASH_CLEAR(hh, walk.references);
	arena_free(&arena);
	return idle;
}

cJSON *params_take(cJSON *job, const char *const *settings, size_t n_settings, size_t most,
                   struct error *err)
{
	struct arena arena = {0};
	struct reader in = {job, &arena, err};
	const cJSON *params = json_get(job, "params");
	cJSON *fixed = parse_settings(settings, n_settings, err);
	cJSON *combinations = cJSON_CreateArray();

	if (!fixed ||
	    !list_combinations(&in, params, fixed, MIN(most, MAX_COMBINATIONS + 1), combinations) ||
	    !fix_values(combinations, fixed, err) || (params && !check_used(&in, job, params))) {
		cJSON_Delete(combinations);
		combinations = NULL;
	}
	cJSON_DeleteItemFromObjectCaseSensitive(job, "params");
	cJSON_Delete(fixed);
	arena_free(&arena);
	return combinations;
}

/* The replacement for a string, or NULL with an error. */
static cJSON *substitute(const struct reader *in, const char *text, const cJSON *combination)
{
	struct bytes out = {0};
	cJSON *result = NULL;

	for (const char *rest = text; !result;) {
		const char *start;
		const char *end;
		const char *name = find_reference(in->arena, rest, &start, &end);

		bytes_append(&out, rest, name ? (size_t)(start - rest) : strlen(rest));
		if (!name) {
			result = cJSON_CreateString(out.data);
			break;
		}
		const cJSON *value = json_get(combination, name);
		if (!value && !unknown_name(name, combination, in->err))
			break;
		rest = end;
		if (start == text && !*rest)
			result = cJSON_Duplicate(value, true);
		else if (cJSON_IsString(value))
			bytes_append_string(&out, value->valuestring);
		else
			json_print(&out, value);
	}
	bytes_free(&out);
	return result;
}

static bool replace(struct walk *walk, cJSON *container, cJSON *string)
{
	cJSON *replacement = substitute(walk->in, string->valuestring, walk->combination);

	if (!replacement)
		return reader_locate(walk->in, string);
	cJSON_free(replacement->string);
	replacement->string = string->string;
	string->string = NULL;
	return cJSON_ReplaceItemViaPointer(container, string, replacement);
}

bool params_apply(cJSON *job, const cJSON *combination, struct error *err)
{
	struct arena arena = {0};
	struct walk walk = {&(struct reader){job, &arena, err}, replace, combination, NULL};
	bool ok = !combination->child || walk_within(&walk, job, false, false);

	arena_free(&arena);
	return ok;
}
