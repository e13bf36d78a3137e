#include "tests/unit/scramble.h"

#include <stdlib.h>

#include "tests/unit/unit.h"

static void print_space(uint64_t *state, struct bytes *out)
{
	while (!unit_below(state, 3))
		bytes_append(out, &" \t\r\n"[unit_below(state, 4)], 1);
}

static void print_string(uint64_t *state, struct bytes *out, const char *text)
{
	bytes_append_string(out, "\"");
	for (; *text; text++) {
		unsigned char byte = (unsigned char)*text;

		if (byte < ' ' || (byte < 0x80 && !unit_below(state, 16)))
			bytes_printf(out, "\\u%04X", byte);
		else
			bytes_printf(out, "%s%c", byte == '"' || byte == '\\' ? "\\" : "", byte);
	}
	bytes_append_string(out, "\"");
}

static void print_members(uint64_t *state, struct bytes *out, const cJSON *json)
{
	bool is_object = cJSON_IsObject(json);
	int count = cJSON_GetArraySize(json);
	int *order = allocate(count * sizeof(*order));

	for (int i = 0; i < count; i++) {
		int place = is_object ? (int)unit_below(state, i + 1) : i;

		order[i] = order[place];
		order[place] = i;
	}
	bytes_append_string(out, is_object ? "{" : "[");
	for (int i = 0; i < count; i++) {
		const cJSON *member = cJSON_GetArrayItem(json, order[i]);

		bytes_append(out, ",", i > 0);
		if (is_object) {
			print_space(state, out);
			print_string(state, out, member->string);
			print_space(state, out);
			bytes_append_string(out, ":");
		}
		scramble_print(state, out, member);
	}
	print_space(state, out);
	bytes_append_string(out, is_object ? "}" : "]");
	free(order);
}

void scramble_print(uint64_t *state, struct bytes *out, const cJSON *json)
{
	print_space(state, out);
	if (cJSON_IsObject(json) || cJSON_IsArray(json))
		print_members(state, out, json);
	else if (cJSON_IsString(json))
		print_string(state, out, json->valuestring);
	else
		json_print(out, json);
	print_space(state, out);
}

struct choice {
	cJSON *parent;
	cJSON *value;
	uint64_t n_seen;
};

/* Reservoir sampling, so that every value is as likely. */
static void choose_value(uint64_t *state, cJSON *parent, struct choice *choice)
{
	cJSON *value;

	cJSON_ArrayForEach (value, parent) {
		if (!unit_below(state, ++choice->n_seen))
			*choice = (struct choice){parent, value, choice->n_seen};
		choose_value(state, value, choice);
	}
}

static void add_beside(const struct choice *choice, const char *key, cJSON *value)
{
	if (cJSON_IsObject(choice->parent))
		cJSON_AddItemToObject(choice->parent, key, value);
	else
		cJSON_AddItemToArray(choice->parent, value);
}

bool scramble_one_value(uint64_t *state, cJSON *json)
{
	enum { REMOVE, REPEAT, RENAME, REPLACE, N_CHANGES };
	static const char *const keys[] = {"",     "nonsense", "like", "data",  "fill",  "shape",
	                                   "keep", "op",       "out",  "steps", "repeat"};
	static const char *const values[] = {
	        "null", "true", "0",    "-1",  "0.5", "1e300",  "NaN",     "18446744073709551615",
	        "\"\"", "[]",   "[[]]", "[0]", "{}",  "\"b0\"", "\"sum\"", "[4611686018427387904]"};
	struct choice choice = {0};
	uint64_t change = unit_below(state, N_CHANGES);

	choose_value(state, json, &choice);
	if (change == REPLACE)
		add_beside(&choice, choice.value->string,
		           cJSON_CreateRaw(values[unit_below(state, ARRAY_LENGTH(values))]));
	else if (change != REMOVE)
		add_beside(&choice,
		           change == RENAME ? keys[unit_below(state, ARRAY_LENGTH(keys))]
		                            : choice.value->string,
		           cJSON_Duplicate(choice.value, true));
	if (change != REPEAT)
		cJSON_Delete(cJSON_DetachItemViaPointer(choice.parent, choice.value));
	return change == REPEAT && cJSON_IsObject(choice.parent);
}
