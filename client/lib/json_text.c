#include "client/lib/json_text.h"

#include <stdlib.h>

locale_t json_enter_locale(void)
{
	return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

void json_leave_locale(locale_t callers)
{
	freelocale(uselocale(callers));
}

cJSON *json_from_line(char *line, size_t length, struct error *err)
{
	locale_t callers = json_enter_locale();
	cJSON *value = json_parse(line, length, NULL, err);

	json_leave_locale(callers);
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
	locale_t callers = json_enter_locale();
	struct bytes text = {0};

	json_print(&text, value);
	json_leave_locale(callers);
	return text.data;
}
