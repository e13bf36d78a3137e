#include "client/lib/reply.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/lib/json_text.h"

struct gpud_reply *reply_create(void)
{
	struct gpud_reply *reply = allocate(sizeof(*reply));

	reply->fd = -1;
	return reply;
}

void reply_fail(struct gpud_reply *reply, const struct error *err)
{
	cJSON_Delete(reply->json);
	free(reply->line);
	reply->line = NULL;
	reply->json = rpc_error_reply(err);
	reply->has_failed = true;
}

struct gpud_reply *reply_refuse(const struct error *err)
{
	struct gpud_reply *reply = reply_create();

	reply_fail(reply, err);
	return reply;
}

struct gpud_reply *reply_with_result(cJSON *result)
{
	struct gpud_reply *reply = reply_create();

	reply->json = cJSON_CreateObject();
	cJSON_AddItemToObject(reply->json, "result", result);
	return reply;
}

struct gpud_reply *reply_copy(const struct gpud_reply *reply)
{
	struct gpud_reply *copy = reply_create();

	copy->json = cJSON_Duplicate(reply_tree(reply), true);
	copy->has_failed = reply->has_failed;
	return copy;
}

static const cJSON *find_element(const cJSON *list, const char *index)
{
	char *end;
	long number = strtol(index, &end, 10);

	return *index && !*end && number == (int)number ? cJSON_GetArrayItem(list, (int)number)
	                                                : NULL;
}

/* Most callers only ask whether a run has succeeded, and then its line is never parsed. */
cJSON *reply_tree(const struct gpud_reply *reply)
{
	struct error ignored;

	if (!reply->json && reply->line)
		((struct gpud_reply *)reply)->json = json_from_text(reply->line, &ignored);
	return reply->json;
}

cJSON *reply_edit(struct gpud_reply *reply)
{
	reply_tree(reply);
	free(reply->line);
	reply->line = NULL;
	return reply->json;
}

static const cJSON *find(const struct gpud_reply *reply, const char *path)
{
	const cJSON *value = reply_tree(reply);

	if (!path || !*path)
		return value;

	char *copy = string_copy(path);
	for (char *rest = copy; value && rest;) {
		const char *key = strsep(&rest, ".");

		value = cJSON_IsArray(value) ? find_element(value, key) : json_get(value, key);
	}
	free(copy);
	return value;
}

uint64_t gpud_reply_id(const struct gpud_reply *reply)
{
	return reply->id;
}

const char *gpud_reply_error(const struct gpud_reply *reply)
{
	if (!reply->has_failed)
		return NULL;
	return gpud_reply_string(reply, "error.data.kind") ?: error_kind_name(ERR_INTERNAL);
}

const char *gpud_reply_message(const struct gpud_reply *reply)
{
	if (!reply->has_failed)
		return NULL;
	return json_text(json_get(reply->json, "error"), "message");
}

const char *gpud_reply_string(const struct gpud_reply *reply, const char *path)
{
	return cJSON_GetStringValue(find(reply, path));
}

double gpud_reply_number(const struct gpud_reply *reply, const char *path)
{
	const cJSON *value = find(reply, path);

	return cJSON_IsNumber(value) ? value->valuedouble : NAN;
}

/* Within a string, the quotes would have backslashes. */
int gpud_reply_has_text(const struct gpud_reply *reply)
{
	if (reply->line && strstr(reply->line, "\"printed\":\"\",\"log\":\"\""))
		return false;

	const cJSON *result = json_get(reply_tree(reply), "result");
	return *json_text(result, "printed") || *json_text(result, "log");
}

const char *gpud_reply_json(struct gpud_reply *reply, const char *path)
{
	if (reply->line && (!path || !*path))
		return reply->line;

	const cJSON *value = find(reply, path);
	if (!value)
		return NULL;
	char *text = json_to_text(value);
	bytes_append(&reply->texts, &text, sizeof(text));
	return text;
}

void gpud_reply_free(struct gpud_reply *reply)
{
	if (!reply)
		return;
	for (size_t i = 0; i < reply->texts.size / sizeof(char *); i++)
		free(((char **)reply->texts.data)[i]);
	bytes_free(&reply->texts);
	cJSON_Delete(reply->json);
	free(reply->line);
	if (reply->fd >= 0)
		close(reply->fd);
	free(reply);
}
