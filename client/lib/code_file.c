/* Code from a kernel's files. */
#include "client/lib/jobfile/job_file.h"
#include "client/lib/json_text.h"
#include "client/lib/reply.h"

static size_t measure(const cJSON *json)
{
	size_t size = sizeof(*json) + (json->valuestring ? strlen(json->valuestring) : 0);

	for (const cJSON *member = json->child; member; member = member->next)
		size += measure(member);
	return size;
}

struct gpud_code *gpud_code_create(const char *kernel, struct gpud_reply **failure)
{
	struct error err;
	struct job_file file = {json_from_text(kernel ?: "", &err), .folder = "."};
	struct reader in = {file.json, &file.arena, &err};
	struct gpud_code *code = NULL;

	if (file.json &&
	    (cJSON_IsObject(file.json) || error_set(&err, ERR_INVALID, "expected a JSON object")) &&
	    resolve_kernel(&file, &in, file.json)) {
		code = code_create(file.json, measure(file.json));
		file.json = NULL;
	}
	*failure = code ? NULL : reply_refuse(&err);
	job_file_free(&file);
	return code;
}
