#include "client/lib/jobfile/job_file.h"

#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "client/lib/formats/text.h"
#include "protocol/limits.h"

/* Generous, since indentation does not count against the daemon's own limit. */
#define MAX_JOB_FILE_BYTES (512 * MIB)

bool job_file_read(struct job_file *file, const char *path, struct error *err)
{
	struct limits limits = default_limits;
	struct bytes text = {0};
	bool ok = strcmp(path, "-") != 0 ? file_read(path, MAX_JOB_FILE_BYTES, &text, err)
	                                 : file_read_all(STDIN_FILENO, "standard input",
	                                                 MAX_JOB_FILE_BYTES, &text, err);

	/* The daemon's limits may have been raised, so these only bound our own memory. */
	limits.request_values *= 8;
	limits.nesting *= 8;
	file->folder = dirname(arena_string(&file->arena, path));
	if (ok && !text.size)
		ok = error_set(err, ERR_INVALID, "the file is empty");
	if (ok && text_to_utf8(&text, err)) {
		locale_t callers = c_locale_enter();

		file->json = json_parse_edited(text.data, text.size, JSON_LIMITS(&limits), err);
		c_locale_leave(callers);
	}
	bytes_free(&text);
	if (file->json && !cJSON_IsObject(file->json))
		return error_set(err, ERR_INVALID,
		                 "a job is an object with `kernels`, `buffers` and `steps`");
	return file->json;
}

bool job_file_resolve(struct job_file *file, struct error *err)
{
	struct reader in = {file->json, &file->arena, err};
	cJSON *kernels;
	cJSON *buffers;
	cJSON *member;

	if (!job_file_member(&in, file->json, "kernels", &kernels) ||
	    !job_file_member(&in, file->json, "buffers", &buffers))
		return false;
	cJSON_ArrayForEach (member, kernels)
		if (!resolve_kernel(file, &in, member))
			return false;
	if (!cJSON_IsObject(buffers))
		return true;
	cJSON_ArrayForEach (member, buffers)
		if (!resolve_output(file, &in, member))
			return false;
	return resolve_inputs(file, &in, buffers);
}

void job_file_close(struct job_file *file)
{
	for (struct data_file *data = file->files; data; data = data->next) {
		array_close(&data->array);
		draft_close(&data->draft);
	}
	file->files = NULL;
}

void job_file_free(struct job_file *file)
{
	job_file_close(file);
	cJSON_Delete(file->json);
	arena_free(&file->arena);
	*file = (struct job_file){0};
}
