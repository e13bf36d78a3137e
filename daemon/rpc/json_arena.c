#include "daemon/rpc/json_arena.h"

#include <stdlib.h>

static _Thread_local struct arena *current;

static void *allocate_node(size_t size)
{
	return current ? arena_allocate(current, size) : allocate(size);
}

static void free_node(void *node)
{
	if (!current)
		free(node);
}

void json_arena_init(void)
{
	cJSON_InitHooks(&(cJSON_Hooks){allocate_node, free_node});
}

const cJSON *json_parse_in(struct arena *arena, char *text, size_t length,
                           const struct limits *limits, bool *is_flawed, struct error *err)
{
	current = arena;
	const cJSON *json = json_parse_flawed(text, length, JSON_LIMITS(limits), is_flawed, err);
	current = NULL;
	return json;
}
