/* Between JSON text and trees, whatever locale the calling program has set. */
#pragma once

#include "base/json.h"

cJSON *json_from_text(const char *text, struct error *err);
/* The same without a copy: the line is overwritten. */
cJSON *json_from_line(char *line, size_t length, struct error *err);
/* One line, for free(). */
char *json_to_text(const cJSON *value);
