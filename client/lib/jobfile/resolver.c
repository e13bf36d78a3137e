/* What the parts of the resolver share. */
#include <stdatomic.h>
#include <stdlib.h>
#include <utlist.h>

#include "client/lib/jobfile/job_file.h"

bool job_file_member(const struct reader *in, const cJSON *object, const char *key, cJSON **member)
{
	*member = json_get(object, key);
	for (const cJSON *later = *member ? (*member)->next : NULL; later; later = later->next)
		if (!strcmp(later->string, key))
			return reader_fail(in, later, "the key \"%s\" is repeated; keep one", key);
	return true;
}

bool job_file_check_sole_source(const struct reader *in, const cJSON *buffer, const char *key)
{
	static const char *const sources[] = {"file",   "data",        "base64", "fill", "random",
	                                      "region", "byte_offset", "stamp",  "from"};

	for (const cJSON *member = buffer->child; member; member = member->next)
		for (size_t i = 0; strcmp(member->string, key) != 0 && i < ARRAY_LENGTH(sources);
		     i++)
			if (*member->string == *sources[i] && !strcmp(member->string, sources[i]))
				return reader_fail(in, member, "give `%s` or `%s`, not both", key,
				                   sources[i]);
	return true;
}

bool job_file_path(const struct job_file *file, const struct reader *in, const cJSON *value,
                   const char **path)
{
	if (!cJSON_IsString(value) || !*value->valuestring)
		return reader_fail(in, value, "expected a file's path");
	if (!strcmp(value->valuestring, "~") || !strncmp(value->valuestring, "~/", 2)) {
		const char *home = getenv("HOME");

		if (!home || !*home)
			return reader_fail(in, value, "~ stands for $HOME, which is not set");
		*path = arena_format(in->arena, "%s%s", home, value->valuestring + 1);
		return true;
	}
	bool is_complete = *value->valuestring == '/' || !strcmp(file->folder, ".");
	*path = arena_format(in->arena, "%s%s%s", is_complete ? "" : file->folder,
	                     is_complete ? "" : "/", value->valuestring);
	return true;
}

bool job_file_key(const struct reader *in, const cJSON *buffer, const char **key)
{
	cJSON *member;

	return job_file_member(in, buffer, "key", &member) && read_string(in, member, key);
}

struct data_file *job_file_add_data(struct job_file *file, const cJSON *buffer, const char *path)
{
	static atomic_ulong n_regions;
	struct data_file *data = ARENA_NEW(&file->arena, struct data_file, 1);

	*data = (struct data_file){
	        .buffer = arena_string(&file->arena, buffer->string),
	        .path = path,
	        .region = arena_format(&file->arena, "file %lu", atomic_fetch_add(&n_regions, 1)),
	        .array = NO_ARRAY,
	        .draft.fd = -1,
	};
	LL_APPEND(file->files, data);
	return data;
}
