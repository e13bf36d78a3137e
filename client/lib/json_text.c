#include "client/lib/json_text.h"

#include <stdlib.h>

#include "client/lib/formats/text.h"

cJSON *json_from_line(char *line, size_t length, struct error *err)
{
	locale_t callers = c_locale_enter();
	cJSON *value = json_parse(line, length, NULL, err);

	c_locale_leave(callers);
	return value;
}

cJSON *json_from_text(const char *text, struct error *err)
{
	char *copy = string_copy(text);
	cJSON *value = json_from_line(copy, strlen(copy), err);

	free(copy);
	return value;
}

char *json_to_text(const cJSON *value)
{
	locale_t callers = c_locale_enter();
	struct bytes text = {0};

	json_print(&text, value);
	c_locale_leave(callers);
	return text.data;
}
