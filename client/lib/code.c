#include "client/lib/code.h"

#include <stdlib.h>

#include "client/lib/json_text.h"

struct gpud_code *code_create(cJSON *kernel, size_t size)
{
	static const char *const text_keys[] = {"source", "base64", "language", "filename",
	                                        "headers"};
	static _Atomic uint64_t last_number;
	struct gpud_code *code = allocate(sizeof(*code));

	*code = (struct gpud_code){1, ++last_number, cJSON_CreateObject(), kernel, size};
	for (size_t i = 0; i < ARRAY_LENGTH(text_keys); i++)
		while (json_get(kernel, text_keys[i]))
			cJSON_AddItemToObject(
			        code->text, text_keys[i],
			        cJSON_DetachItemFromObjectCaseSensitive(kernel, text_keys[i]));
	return code;
}

struct gpud_code *code_hold(struct gpud_code *code)
{
	code->n_holders++;
	return code;
}

void gpud_code_free(struct gpud_code *code)
{
	if (!code || --code->n_holders)
		return;
	cJSON_Delete(code->text);
	cJSON_Delete(code->settings);
	free(code);
}

static void refer_to_members(cJSON *to, const cJSON *from)
{
	for (cJSON *member = from->child; member; member = member->next)
		cJSON_AddItemReferenceToObject(to, member->string, member);
}

cJSON *code_refer_to_text(const struct gpud_code *code)
{
	cJSON *keys = cJSON_CreateObject();

	refer_to_members(keys, code->text);
	return keys;
}

void code_add_to(const struct gpud_code *code, cJSON *kernel, const char *handle)
{
	refer_to_members(kernel, code->settings);
	if (handle)
		cJSON_AddStringToObject(kernel, "code", handle);
	else
		refer_to_members(kernel, code->text);
}

char *gpud_code_json(const struct gpud_code *code)
{
	cJSON *kernel = cJSON_CreateObject();

	code_add_to(code, kernel, NULL);
	char *text = json_to_text(kernel);
	cJSON_Delete(kernel);
	return text;
}
