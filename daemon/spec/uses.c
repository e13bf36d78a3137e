#include "daemon/spec/uses.h"

enum { USES_A_BUFFER = 5 };

static void add(struct name_uses *uses, size_t room, struct arena *arena, struct name_use use)
{
	if (!use.name || strlen(use.name) > MAX_DATA_NAME_BYTES)
		return;
	if (!uses->list)
		uses->list = ARENA_NEW(arena, struct name_use, room);
	use.name = arena_string(arena, use.name);
	uses->list[uses->count++] = use;
}

struct name_uses job_find_uses(const cJSON *json, size_t max_buffers, struct arena *arena)
{
	const cJSON *buffers = json_get(json, "buffers");
	size_t count = MIN((size_t)cJSON_GetArraySize(buffers), max_buffers);
	const cJSON *buffer = count ? buffers->child : NULL;
	struct name_uses uses = {0};

	for (size_t i = 0; i < count; i++, buffer = buffer->next) {
		const char *keep = json_get_string(buffer, "keep");
		const cJSON *output = json_get(buffer, "output");
		bool is_in_place = cJSON_IsTrue(json_get(buffer, "in_place"));
		const struct name_use found[USES_A_BUFFER] = {
		        {NAME_REGION, json_get_string(buffer, "region"),
		         is_in_place ? USE_WRITE : USE_READ, false},
		        {NAME_REGION, json_get_string(output, "region"), USE_WRITE, false},
		        {NAME_KEPT, json_get_string(output, "kept"), USE_WRITE, false},
		        {NAME_KEPT, json_get_string(buffer, "from"), keep ? USE_REPLACE : USE_WRITE,
		         false},
		        {NAME_KEPT, keep, USE_REPLACE, true},
		};

		for (size_t j = 0; j < USES_A_BUFFER; j++)
			add(&uses, count * USES_A_BUFFER, arena, found[j]);
	}
	return uses;
}
