#include "client/lib/json_text.h"

#include <locale.h>
#include <stdlib.h>

/* For this thread alone. Elsewhere strtod() and printf() may take a comma for the point. */
static locale_t enter_c_locale(void)
{
	return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t callers)
{
	freelocale(uselocale(callers));
}

cJSON *json_from_line(char *line, size_t length, struct error *err)
{
	locale_t callers = enter_c_locale();
	cJSON *value = json_parse(line, length, NULL, err);

	leave_c_locale(callers);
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
	locale_t callers = enter_c_locale();
	struct bytes text = {0};

	json_print(&text, value);
	leave_c_locale(callers);
	return text.data;
}
