#include "client/lib/job_text.h"

#include <stdlib.h>

#include "client/lib/formats/text.h"
#include "client/lib/jobfile/levels.h"
#include "client/lib/jobfile/params.h"
#include "client/lib/json_text.h"

/* What a tree takes for each byte of its text, at a guess. */
enum { TREE_BYTES_A_BYTE = 4 };

struct gpud_job *job_create(void)
{
	struct arena arena = {0};
	struct gpud_job *job = ARENA_NEW(&arena, struct gpud_job, 1);

	job->file = (struct job_file){.folder = ".", .arena = arena};
	return job;
}

void job_destroy(struct gpud_job *job)
{
	struct job_file file = job->file;

	gpud_reply_free(job->reply);
	description_release(job->description);
	arguments_free(&job->arguments);
	job_file_free(&file);
}

/* The text is followed by a NUL, and then by what else a description depends on. */
struct gpud_job *gpud_job_create(const char *json, const struct gpud_arg *args, size_t n_args)
{
	struct gpud_job *job = job_create();
	const struct job_args *arguments = &job->arguments;
	struct error err;

	if (!arguments_copy(&job->arguments, args, n_args, &job->file.arena, &err))
		job_note_failure(job, &err);

	size_t length = strlen(json ?: "");
	char *key =
	        arena_allocate(&job->file.arena, length + 2 + arguments->count * sizeof(uint64_t));
	char *end = (char *)mempcpy(key + 1, json ?: "", length) + 1;

	*key = ENTRY_TEXT;
	for (size_t i = 0; i < arguments->count; i++) {
		const struct job_arg *argument = &arguments->list[i];

		if (argument->kind == ARG_CODE)
			end = mempcpy(end, &argument->code->number, sizeof(uint64_t));
		else
			*end++ = (char)argument_is_number(argument);
	}
	job->text = (struct span){key, (size_t)(end - key)};
	return job;
}

static void fail_unparsed(struct gpud_job *job, const struct error *err)
{
	job->failure.is_unparsed = true;
	job_note_failure(job, err);
}

struct gpud_job *gpud_job_read(const char *path)
{
	struct gpud_job *job = job_create();
	struct error err;

	job->path = arena_string(&job->file.arena, path ?: "");
	if (!job_file_read(&job->file, job->path, &err))
		fail_unparsed(job, &err);
	return job;
}

struct gpud_job *gpud_job_mipmap(const struct gpud_mipmap *mipmap)
{
	struct gpud_job *job = job_create();
	struct error err;

	if (!levels_describe(&job->file, mipmap, &err))
		job_note_failure(job, &err);
	return job;
}

cJSON *job_own_tree(struct gpud_job *job)
{
	struct error err;

	if (!job->reply && !job->file.json) {
		job->file.json = json_from_text((const char *)job->text.data + 1, &err);
		if (job->file.json && !cJSON_IsObject(job->file.json))
			error_format(&err, ERR_INVALID,
			             "a job is an object with `kernels`, `buffers` and `steps`");
		if (!cJSON_IsObject(job->file.json))
			fail_unparsed(job, &err);
	}
	return job->reply ? NULL : job->file.json;
}

void gpud_job_set_params(struct gpud_job *job, const char *const *settings, size_t n_settings)
{
	cJSON *json = job_own_tree(job);
	struct error err;

	if (!json)
		return;

	locale_t callers = c_locale_enter();
	cJSON *first = params_take(json, settings, n_settings, 1, &err);
	if (!first || !params_apply(json, first->child, &err))
		fail_unparsed(job, &err);
	c_locale_leave(callers);
	cJSON_Delete(first);
	job->text.size = 0;
}

void gpud_job_set(struct gpud_job *job, const char *key, const char *json)
{
	struct error err;
	cJSON *value = job_own_tree(job) ? json_from_text(json ?: "", &err) : NULL;

	if (value)
		json_set(job->file.json, key, value);
	else if (!job->reply)
		job_note_failure(job, &err);
	job->text.size = 0;
}

static void anchor(struct gpud_job *job, cJSON *value)
{
	struct error ignored;
	const char *path;

	if (job_file_path(&job->file, &(struct reader){NULL, &job->file.arena, &ignored}, value,
	                  &path))
		cJSON_SetValuestring(value, path);
}

struct gpud_reply *gpud_job_describe(struct gpud_job *job)
{
	cJSON *member;
	cJSON *folder;

	if (job->gpud ? !job_json(job) : !job_own_tree(job))
		return reply_copy(job->reply);

	cJSON *json = cJSON_Duplicate(job_json(job), true);
	cJSON_ArrayForEach (member, json_get(json, "kernels")) {
		kernel_suggest_filename(member);
		anchor(job, json_get(member, "file"));
		cJSON_ArrayForEach (folder, json_get(member, "include_dirs"))
			anchor(job, folder);
	}
	cJSON_ArrayForEach (member, json_get(json, "buffers")) {
		anchor(job, json_get(member, "file"));
		if (output_is_path(json_get(member, "output")))
			anchor(job, json_get(member, "output"));
	}
	return reply_with_result(json);
}

struct description *job_find_description(struct gpud *gpud, struct span key)
{
	connection_lock(&gpud->connection);
	const struct entry *entry = cache_find(&gpud->cache, key);
	struct description *description = entry ? description_hold(entry->description) : NULL;
	connection_unlock(&gpud->connection);
	return description;
}

void job_share_description(struct gpud *gpud, struct gpud_job *job, struct span key, bool is_sound)
{
	job->description = description_create(job->file.json, &job->arguments);
	job->description->is_sound = is_sound;
	job->file.json = NULL;
	connection_lock(&gpud->connection);
	if (!cache_find(&gpud->cache, key))
		cache_add(&gpud->cache, key, 0, key.size * TREE_BYTES_A_BYTE)->description =
		        description_hold(job->description);
	connection_unlock(&gpud->connection);
}

static bool names_files(const cJSON *json)
{
	const cJSON *member;

	cJSON_ArrayForEach (member, json_get(json, "kernels"))
		if (json_get(member, "file") || json_get(member, "include_dirs"))
			return true;
	cJSON_ArrayForEach (member, json_get(json, "buffers"))
		if (json_get(member, "file") || json_get_string(member, "output"))
			return true;
	return false;
}

void job_settle_json(struct gpud *gpud, struct gpud_job *job)
{
	struct span key = job->text;

	if (key.size && !job->reply && !job->file.json)
		job->description = job_find_description(gpud, key);
	if (job->description || !job_own_tree(job))
		return;
	if (json_get(job->file.json, "params"))
		gpud_job_set_params(job, NULL, 0);
	if (key.size && !job->reply && !names_files(job->file.json))
		job_share_description(gpud, job, key, false);
}
