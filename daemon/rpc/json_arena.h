/* Parses JSON into an arena. With malloc(), making and freeing the tree is a third of all that
 * the daemon does for a small job. */
#pragma once

#include "base/arena.h"
#include "protocol/limits.h"

/* Call once, before any thread starts. */
void json_arena_init(void);

/* As json_parse_flawed(), but the tree is freed with the arena and not by cJSON_Delete(). */
const cJSON *json_parse_in(struct arena *arena, char *text, size_t length,
                           const struct limits *limits, bool *is_flawed, struct error *err);
