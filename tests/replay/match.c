#include <math.h>

#include "tests/replay/replay.h"

static bool differ(const cJSON *expected, const cJSON *actual, struct bytes *difference)
{
	bytes_append_string(difference, ": expected ");
	json_print(difference, expected);
	bytes_append_string(difference, ", got ");
	json_print(difference, actual);
	return false;
}

static bool member_matches(const cJSON *expected, const cJSON *actual, struct bytes *difference)
{
	size_t length = difference->size;

	bytes_printf(difference, ".%s", expected->string ? expected->string : "[]");
	if (!reply_matches(expected, actual, difference))
		return false;
	difference->size = length;
	return true;
}

static bool contains_all(const cJSON *parts, const char *text)
{
	const cJSON *part;

	cJSON_ArrayForEach (part, parts)
		if (!text || !strstr(text, part->valuestring))
			return false;
	return true;
}

static bool arrays_match(const cJSON *expected, const cJSON *actual, struct bytes *difference)
{
	if (!cJSON_IsArray(actual) || cJSON_GetArraySize(actual) != cJSON_GetArraySize(expected))
		return differ(expected, actual, difference);
	for (const cJSON *a = expected->child, *b = actual->child; a; a = a->next, b = b->next)
		if (!member_matches(a, b, difference))
			return false;
	return true;
}

bool reply_matches(const cJSON *expected, const cJSON *actual, struct bytes *difference)
{
	const cJSON *member;
	bool same;

	if (json_get(expected, "$contains")) {
		same = contains_all(json_get(expected, "$contains"), cJSON_GetStringValue(actual));
	} else if (json_get(expected, "$length")) {
		same = cJSON_IsString(actual) &&
		       (double)strlen(actual->valuestring) == json_get_number(expected, "$length");
	} else if (cJSON_IsArray(expected)) {
		return arrays_match(expected, actual, difference);
	} else if (cJSON_IsObject(expected)) {
		cJSON_ArrayForEach (member, expected)
			if (!member_matches(member, json_get(actual, member->string), difference))
				return false;
		same = cJSON_IsObject(actual);
	} else if (cJSON_IsNumber(expected)) {
		/* cJSON_Compare() would let the last bit differ. */
		same = cJSON_IsNumber(actual) && actual->valuedouble == expected->valuedouble &&
		       !signbit(actual->valuedouble) == !signbit(expected->valuedouble);
	} else {
		same = cJSON_Compare(expected, actual, true);
	}
	return same || differ(expected, actual, difference);
}
