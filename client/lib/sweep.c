/* A job whose every combination of params is a job of its own, guarded and without outputs. */
#include "client/lib/formats/text.h"
#include "client/lib/job_text.h"
#include "client/lib/jobfile/params.h"
#include "client/lib/json_text.h"

static void drop_outputs(cJSON *job)
{
	cJSON *buffer;

	cJSON_ArrayForEach (buffer, json_get(job, "buffers"))
		if (cJSON_IsObject(buffer))
			cJSON_DeleteItemFromObjectCaseSensitive(buffer, "output");
}

/* The job is without its outputs. A param that only those used would rank one job many times. */
static bool check_trials_differ(cJSON *job, const cJSON *combinations, struct error *err)
{
	const char *name = params_find_idle(job, combinations);

	return !name || error_set(err, ERR_INVALID,
	                          "only outputs use the param %s, and tune writes none; use it "
	                          "elsewhere, or fix its value with -P",
	                          name);
}

struct gpud_reply *gpud_job_sweep(struct gpud_job *job, const char *const *settings,
                                  size_t n_settings)
{
	cJSON *json = job_own_tree(job);
	struct error err;

	if (!json)
		return reply_copy(job->reply);

	locale_t callers = c_locale_enter();
	cJSON *combinations = params_take(json, settings, n_settings, SIZE_MAX, &err);
	c_locale_leave(callers);
	drop_outputs(json);
	if (!json_get(json, "guard"))
		cJSON_AddTrueToObject(json, "guard");
	job->text.size = 0;
	if (combinations && check_trials_differ(json, combinations, &err))
		return reply_with_result(combinations);
	cJSON_Delete(combinations);
	return reply_refuse(&err);
}

struct gpud_job *gpud_job_vary(const struct gpud_job *job, const char *combination)
{
	struct gpud_job *trial = job_create();
	struct error err;
	cJSON *values = json_from_text(combination ?: "", &err);
	locale_t callers = c_locale_enter();

	trial->file.json = cJSON_Duplicate(job->file.json, true) ?: cJSON_CreateObject();
	trial->file.folder = arena_string(&trial->file.arena, job->file.folder);
	arguments_share(&trial->arguments, &job->arguments, &trial->file.arena);
	if (job->reply)
		trial->reply = reply_copy(job->reply);
	else if (!values || !params_apply(trial->file.json, values, &err))
		job_note_failure(trial, &err);
	c_locale_leave(callers);
	cJSON_Delete(values);
	return trial;
}
