#include "client/gpuctl/session.h"

#include <libgen.h>
#include <stdlib.h>

#include "client/gpuctl/show.h"

struct gpud *session_start(const char *const *flags)
{
	/* The daemon of this same build, wherever that was put. */
	char *self = realpath("/proc/self/exe", NULL);
	char *daemon = self ? string_format("%s/gpud", dirname(self)) : NULL;
	struct gpud *gpud = gpud_start_with(daemon, flags);
	free(daemon);
	free(self);
	return gpud;
}

struct gpud *session_open(const struct options *options)
{
	return options->values[OPTION_PRIVATE] ? session_start(NULL)
	                                       : gpud_connect(options->values[OPTION_SOCKET]);
}

cJSON *session_parse(struct gpud_reply *reply, const char *path)
{
	char *text = string_copy(gpud_reply_json(reply, path) ?: "");
	struct error ignored;
	cJSON *value = json_parse(text, strlen(text), NULL, &ignored);

	free(text);
	return value;
}

char *session_print(const cJSON *value)
{
	struct bytes text = {0};

	if (value)
		json_print(&text, value);
	return text.data;
}

void session_set_key(struct gpud_job *job, const char *key, cJSON *value)
{
	char *text = session_print(value);

	gpud_job_set(job, key, text);
	free(text);
	cJSON_Delete(value);
}

static int show_and_free(const struct options *options, const char *subject,
                         struct gpud_reply *reply, void (*show_result)(const cJSON *result))
{
	cJSON *json = session_parse(reply, "");
	int status = show_reply(options, subject, json, show_result);

	cJSON_Delete(json);
	gpud_reply_free(reply);
	return status;
}

int session_show_failure(const struct options *options, const char *subject,
                         struct gpud_reply *failure)
{
	return show_and_free(options, subject, failure, show_json);
}

int session_ask(const struct options *options, const char *method, const cJSON *params,
                void (*show_result)(const cJSON *result))
{
	struct gpud *gpud = session_open(options);
	char *text = session_print(params);
	struct gpud_reply *reply = gpud_call(gpud, method, text);

	free(text);
	gpud_close(gpud);
	return show_and_free(options, NULL, reply, show_result);
}
