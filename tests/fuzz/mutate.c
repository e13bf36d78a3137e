#include "tests/fuzz/mutate.h"

#include <stdlib.h>

#include "base/json.h"
#include "tests/fuzz/planning.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

struct place {
	cJSON *parent;
	cJSON *value;
};

static unsigned below(unsigned *seed, unsigned bound)
{
	return (unsigned)rand_r(seed) % bound;
}

static void list_places(cJSON *parent, struct bytes *places)
{
	cJSON *value;

	cJSON_ArrayForEach (value, parent) {
		bytes_append(places, &(struct place){parent, value}, sizeof(struct place));
		list_places(value, places);
	}
}

/* Mostly small, so that sides agree, and otherwise beside a power of two. */
static double draw_integer(unsigned *seed)
{
	double value = below(seed, 2)
	                       ? below(seed, 5)
	                       : (double)((uint64_t)1 << below(seed, 53)) + below(seed, 3) - 1;

	return below(seed, 16) ? value : -value;
}

/* Sides that agreed then still do. */
static void replace_everywhere(cJSON *parent, double old, double new)
{
	cJSON *value;

	cJSON_ArrayForEach (value, parent) {
		if (cJSON_IsNumber(value) && value->valuedouble == old)
			cJSON_SetNumberHelper(value, new);
		replace_everywhere(value, old, new);
	}
}

static void add_beside(struct place place, const char *key, cJSON *value)
{
	if (cJSON_IsObject(place.parent))
		cJSON_AddItemToObject(place.parent, key, value);
	else
		cJSON_AddItemToArray(place.parent, value);
}

/* The detour gives the value its key. */
static void replace(struct place place, cJSON *value)
{
	add_beside(place, place.value->string, value);
	cJSON_DetachItemViaPointer(place.parent, value);
	cJSON_ReplaceItemViaPointer(place.parent, place.value, value);
}

static void change_number(cJSON *json, struct place place, unsigned *seed)
{
	double number = draw_integer(seed);

	if (!below(seed, 3))
		replace_everywhere(json, place.value->valuedouble, number);
	else if (cJSON_IsArray(place.parent) && below(seed, 2))
		cJSON_InsertItemInArray(place.parent, 0, cJSON_CreateNumber(number));
	else
		replace(place, below(seed, 8) ? cJSON_CreateNumber(number)
		                              : cJSON_CreateRaw("{\"var\":\"i\"}"));
}

/* Keys that few seeds have, or none. */
static void add_rare_member(struct place place, unsigned *seed)
{
	static const char *const members[][2] = {
	        {"address", "\"border\""},
	        {"arch", "\"sm_90\""},
	        {"axis", "-1"},
	        {"channels", "2"},
	        {"cluster", "[1]"},
	        {"element_strides", "[2,1]"},
	        {"from", "\"k\""},
	        {"high", "9"},
	        {"index", "\"i\""},
	        {"interleave", "16"},
	        {"isolate", "true"},
	        {"keep", "\"k\""},
	        {"keepdims", "true"},
	        {"low", "1"},
	        {"mean", "0"},
	        {"output", "{\"region\":\"r\"}"},
	        {"random", "{\"seed\":1}"},
	        {"readonly", "true"},
	        {"shared_bytes", "1"},
	        {"std", "1"},
	        {"tf32", "true"},
	        {"tile", "[1]"},
	        {"time", "true"},
	        {"timeout", "1"},
	};
	const char *const *member = members[below(seed, ARRAY_LENGTH(members))];

	add_beside(place, member[0], cJSON_CreateRaw(member[1]));
}

static void change_value(struct place place, const cJSON *other, unsigned *seed)
{
	enum { REMOVE, ADD, COPY_BESIDE, COPY_OVER, N_CHANGES };

	switch (below(seed, N_CHANGES)) {
	case REMOVE:
		cJSON_Delete(cJSON_DetachItemViaPointer(place.parent, place.value));
		break;
	case ADD:
		add_rare_member(place, seed);
		break;
	case COPY_BESIDE:
		other = cJSON_IsObject(place.parent) && other->string ? other : place.value;
		add_beside(place, other->string, cJSON_Duplicate(other, true));
		break;
	default:
		replace(place, cJSON_Duplicate(other, true));
		break;
	}
}

static void change_somewhere(cJSON *json, unsigned *seed)
{
	struct bytes list = {0};

	list_places(json, &list);
	const struct place *places = (const struct place *)list.data;
	size_t count = list.size / sizeof(*places);
	if (count) {
		struct place place = places[below(seed, count)];

		if (cJSON_IsNumber(place.value) && below(seed, 2))
			change_number(json, place, seed);
		else
			change_value(place, places[below(seed, count)].value, seed);
	}
	bytes_free(&list);
}

size_t mutate_with_json(uint8_t *data, size_t size, size_t max_size, size_t json_at, unsigned seed)
{
	struct bytes text = {0};
	struct error err;
	cJSON *json = below(&seed, 2)
	                      ? parse_span((struct span){data + json_at, size - json_at}, &err)
	                      : NULL;

	if (!json)
		return LLVMFuzzerMutate(data, size, max_size);
	change_somewhere(json, &seed);
	json_print(&text, json);
	if (json_at + text.size <= max_size) {
		memcpy(data + json_at, text.data, text.size);
		size = json_at + text.size;
	}
	bytes_free(&text);
	cJSON_Delete(json);
	return size;
}
