/* JSON through cJSON, with its traps closed: nothing is cut, rounded or ignored in silence. */
#pragma once

#include <cJSON.h>

#include "base/bytes.h"
#include "base/error.h"

/* From here on doubles skip integers, so JSON carries them as strings. */
#define FIRST_INEXACT_INTEGER ((uint64_t)1 << 53)

struct json_limits {
	uint64_t values;
	uint64_t nesting;
};

/* Parses `length` bytes, which a NUL must follow and which it may overwrite.
 * Errors give the line, the column and the cause.
 * A leading byte-order mark is skipped. Bare NaN and Infinity, as Python writes them, are numbers.
 * A whole number that was not written as a short integer keeps its literal in `valuestring`.
 * With no `limits`, only the nesting is bounded. */
cJSON *json_parse(char *text, size_t length, const struct json_limits *limits, struct error *err);
/* The same, but valid JSON that it cannot hold, such as \u0000 or 1e999, sets `is_flawed` and `err`
 * and still gives a tree, in which only the other values are right. */
cJSON *json_parse_flawed(char *text, size_t length, const struct json_limits *limits,
                         bool *is_flawed, struct error *err);
/* As json_parse(), for text that people edit, which may have comments and trailing commas. */
cJSON *json_parse_edited(char *text, size_t length, const struct json_limits *limits,
                         struct error *err);

/* Appends one line of JSON, without the newline, that parses to exactly the same values. */
void json_print(struct bytes *out, const cJSON *value);

/* How many bytes at the start are ASCII that a JSON string holds as it is. */
size_t json_count_plain(const char *text, const char *end);

/* Appends a quoted string that is safe on a terminal. Bytes that are not UTF-8 become U+FFFD. */
void json_print_text(struct bytes *out, const char *text, size_t length);
void json_print_string(struct bytes *out, const char *string);
void json_print_unsigned(struct bytes *out, uint64_t value);
/* These two put in quotes what a parser of doubles would get wrong. */
void json_print_integer(struct bytes *out, bool negative, uint64_t magnitude);
/* With the fewest digits that read back to the same double or, if `is_single`, float. */
void json_print_real(struct bytes *out, double value, bool is_single);

/* These two take NULL, and give NULL for what is absent or of another type. */
static inline cJSON *json_get(const cJSON *object, const char *key)
{
	return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

static inline const char *json_get_string(const cJSON *object, const char *key)
{
	return cJSON_GetStringValue(json_get(object, key));
}

static inline void json_set(cJSON *object, const char *key, cJSON *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, key);
	cJSON_AddItemToObject(object, key, value);
}

/* These give "" and 0 instead. */
static inline const char *json_text(const cJSON *object, const char *key)
{
	const char *text = json_get_string(object, key);

	return text ? text : "";
}

static inline double json_get_number(const cJSON *object, const char *key)
{
	const cJSON *value = json_get(object, key);

	return cJSON_IsNumber(value) ? value->valuedouble : 0;
}
