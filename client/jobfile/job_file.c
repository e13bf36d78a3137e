#include "client/jobfile/job_file.h"

#include <libgen.h>
#include <unistd.h>

#include "protocol/file.h"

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
	*file = (struct job_file){0};
	file->folder = dirname(arena_string(&file->arena, path));
	if (ok)
		file->json = json_parse(text.data, text.size, &limits, err);
	bytes_free(&text);
	if (file->json && !cJSON_IsObject(file->json))
		return error_set(err, ERR_INVALID,
		                 "a job is an object with `kernels`, `buffers` and `steps`");
	return file->json;
}

bool job_file_member(const struct reader *in, const cJSON *object, const char *key, cJSON **member)
{
	*member = json_get(object, key);
	for (const cJSON *later = *member ? (*member)->next : NULL; later; later = later->next)
		if (!strcmp(later->string, key))
			return reader_fail(in, later, "the key \"%s\" is repeated; keep one", key);
	return true;
}

bool job_file_path(const struct job_file *file, const struct reader *in, const cJSON *value,
                   const char **path)
{
	if (!cJSON_IsString(value) || !*value->valuestring)
		return reader_fail(in, value, "expected a file's path");
	bool is_complete = *value->valuestring == '/' || !strcmp(file->folder, ".");
	*path = arena_format(in->arena, "%s%s%s", is_complete ? "" : file->folder,
	                     is_complete ? "" : "/", value->valuestring);
	return true;
}

bool job_file_resolve(struct job_file *file, struct error *err)
{
	struct reader in = {file->json, &file->arena, err};
	cJSON *kernels;
	cJSON *kernel;

	if (!job_file_member(&in, file->json, "kernels", &kernels))
		return false;
	cJSON_ArrayForEach (kernel, kernels)
		if (!resolve_kernel(file, &in, kernel))
			return false;
	return true;
}

void job_file_free(struct job_file *file)
{
	cJSON_Delete(file->json);
	arena_free(&file->arena);
	*file = (struct job_file){0};
}
