#include "client/gpuctl/tool_job.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/gpuctl/session.h"
#include "client/gpuctl/show.h"
#include "protocol/limits.h"

enum { SLOWDOWN = 10, MIN_TIMEOUT_SECONDS = 10 };

/* A timed step leaves its buffers as one run does, so no result changes. */
static void drop_timing(cJSON *steps)
{
	cJSON *step;

	cJSON_ArrayForEach (step, steps) {
		cJSON_Delete(cJSON_DetachItemViaPointer(step, json_get(step, "time")));
		drop_timing(json_get(step, "steps"));
	}
}

/* A description's paths start from the current folder, and a job's from its own. */
static void make_absolute(cJSON *path)
{
	char *folder = cJSON_IsString(path) && *path->valuestring != '/' ? getcwd(NULL, 0) : NULL;

	if (!folder)
		return;

	char *absolute = string_format("%s/%s", folder, path->valuestring);
	cJSON_SetValuestring(path, absolute);
	free(absolute);
	free(folder);
}

static void drop_effects(cJSON *buffers)
{
	cJSON *buffer;

	cJSON_ArrayForEach (buffer, buffers) {
		cJSON *output = json_get(buffer, "output");

		if (!cJSON_IsBool(output) && !json_get(output, "base64"))
			cJSON_Delete(cJSON_DetachItemViaPointer(buffer, output));
		cJSON_Delete(cJSON_DetachItemViaPointer(buffer, json_get(buffer, "keep")));
		make_absolute(json_get(buffer, "file"));
	}
}

/* One that is wrong stays, for the daemon to refuse. */
static void extend_timeout(struct gpud_job *job, const cJSON *json)
{
	double seconds = json_get(json, "timeout") ? json_get_number(json, "timeout")
	                                           : DEFAULT_TIMEOUT_SECONDS;
	double longest = (double)default_limits.timeout_seconds;

	if (seconds > 0)
		session_set_key(job, "timeout",
		                cJSON_CreateNumber(MIN(MAX(SLOWDOWN * seconds, MIN_TIMEOUT_SECONDS),
		                                       longest)));
}

static void edit_key(struct gpud_job *job, cJSON *json, const char *key, void (*edit)(cJSON *value))
{
	cJSON *value = cJSON_DetachItemFromObjectCaseSensitive(json, key);

	if (!value)
		return;
	edit(value);
	session_set_key(job, key, value);
}

static bool adapt(const struct options *options, struct gpud_job *job, cJSON *json,
                  struct error *err)
{
	if (options->values[OPTION_SOCKET])
		return error_set(err, ERR_INVALID,
		                 "%s starts a daemon of its own, so it does not take --socket",
		                 options->command->name);
	if (!cJSON_GetArraySize(json_get(json, "kernels")))
		return error_set(err, ERR_INVALID,
		                 "%s looks at a job's own kernels, and this job has no `kernels`",
		                 options->command->name);
	if (!json_get(json, "api"))
		session_set_key(job, "api", cJSON_CreateString("cuda"));
	extend_timeout(job, json);
	edit_key(job, json, "steps", drop_timing);
	edit_key(job, json, "buffers", drop_effects);
	return true;
}

struct gpud_job *tool_job_read(const struct options *options, int *status)
{
	const char *path = options->operands[0];
	struct gpud_job *job = gpud_job_read(path);
	size_t n_settings;
	char *const *settings = options_all(options, OPTION_PARAM, &n_settings);
	struct error err;

	gpud_job_set_params(job, (const char *const *)settings, n_settings);

	struct gpud_reply *description = gpud_job_describe(job);
	cJSON *reply = session_parse(description, "");
	cJSON *json = json_get(reply, "result");
	if (!json)
		*status = show_reply(options, path, reply, NULL);
	else
		*status = adapt(options, job, json, &err) ? 0 : show_own_error(options, path, &err);
	cJSON_Delete(reply);
	gpud_reply_free(description);
	if (!*status)
		return job;
	gpud_job_free(job);
	return NULL;
}
