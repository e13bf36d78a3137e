#include "client/jobfile/params.h"

#include <stdlib.h>

#include "protocol/reader.h"
#include "protocol/suggest.h"

enum { MAX_COMBINATIONS = 100000 };

/* A value is JSON if it parses as such, and else a string. */
static cJSON *parse_settings(char *const *settings, size_t count, struct error *err)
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
	struct names names;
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

cJSON *params_take(cJSON *job, char *const *settings, size_t n_settings, size_t most,
                   struct error *err)
{
	struct arena arena = {0};
	struct reader in = {job, &arena, err};
	cJSON *fixed = parse_settings(settings, n_settings, err);
	cJSON *combinations = cJSON_CreateArray();

	if (!fixed ||
	    !list_combinations(&in, json_get(job, "params"), fixed, MIN(most, MAX_COMBINATIONS + 1),
	                       combinations) ||
	    !fix_values(combinations, fixed, err)) {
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
		const char *start = strstr(rest, "${");
		const char *end = start ? strchr(start, '}') : NULL;

		bytes_append(&out, rest, end ? (size_t)(start - rest) : strlen(rest));
		if (!end) {
			result = cJSON_CreateString(out.data);
			break;
		}
		const char *name = arena_copy(in->arena, start + 2, (size_t)(end - start - 2));
		const cJSON *value = json_get(combination, name);
		if (!value && !unknown_name(name, combination, in->err))
			break;
		rest = end + 1;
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

static bool apply_within(const struct reader *in, cJSON *container, const cJSON *combination,
                         bool is_kernel, bool holds_kernels)
{
	for (cJSON *item = container->child; item; item = item->next) {
		const char *key = item->string ? item->string : "";

		if (is_kernel && (!strcmp(key, "source") || !strcmp(key, "headers")))
			continue;
		if (!cJSON_IsString(item) || !strstr(item->valuestring, "${")) {
			if (!apply_within(in, item, combination, holds_kernels,
			                  container == in->root && !strcmp(key, "kernels")))
				return false;
			continue;
		}
		cJSON *replacement = substitute(in, item->valuestring, combination);
		if (!replacement)
			return reader_locate(in, item);
		cJSON_free(replacement->string);
		replacement->string = item->string;
		item->string = NULL;
		cJSON_ReplaceItemViaPointer(container, item, replacement);
		item = replacement;
	}
	return true;
}

bool params_apply(cJSON *job, const cJSON *combination, struct error *err)
{
	struct arena arena = {0};
	bool ok = !combination->child ||
	          apply_within(&(struct reader){job, &arena, err}, job, combination, false, false);

	arena_free(&arena);
	return ok;
}
