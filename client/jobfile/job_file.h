/* Job files: reads one, and resolves the keys that only they have, for the socket. */
#pragma once

#include "protocol/arena.h"
#include "protocol/reader.h"

struct job_file {
	cJSON *json;
	const char *folder; /* that its paths are relative to */
	struct arena arena;
};

/* "-" is standard input. Call job_file_free() even if it fails. */
bool job_file_read(struct job_file *file, const char *path, struct error *err);
bool job_file_resolve(struct job_file *file, struct error *err);
void job_file_free(struct job_file *file);

/* For the parts of the resolver. */

/* Finds a member, or NULL, and refuses one that is repeated. */
bool job_file_member(const struct reader *in, const cJSON *object, const char *key, cJSON **member);
/* The path that a string in the job stands for. */
bool job_file_path(const struct job_file *file, const struct reader *in, const cJSON *value,
                   const char **path);
bool resolve_kernel(const struct job_file *file, const struct reader *in, cJSON *kernel);
