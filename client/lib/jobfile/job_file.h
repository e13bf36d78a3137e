/* Job files: reads one, and resolves the keys that only they have, for the socket. */
#pragma once

#include "client/lib/arguments.h"
#include "client/lib/formats/draft.h"
#include "client/lib/formats/formats.h"
#include "protocol/reader.h"

/* A buffer's `file`, or its output's path, which reaches the daemon as a region. */
struct data_file {
	const char *buffer;
	const char *path;
	const char *region;
	bool is_output;
	enum format format;
	struct array array;            /* its descriptor is the region's */
	struct draft draft;            /* of an output */
	const char *key;               /* of an output in an archive */
	const struct data_file *joins; /* the earlier output whose draft this one shares, or NULL */
	struct file_extras extras;     /* of an input */
	bool is_recoded;               /* an image was changed to sRGB's curve, from this dtype */
	enum dtype stored_dtype;
	struct data_file *next;
};

struct job_file {
	cJSON *json;
	const char *folder; /* that its paths are relative to */
	struct data_file *files;
	struct arena arena;
	struct job_args arguments;
	bool copies_small_files;
	const struct gpud_mipmap *mipmap; /* NULL for any other job; see levels.h */
};

/* The file has no tree yet. "-" is standard input. Call job_file_free() even if it fails. */
bool job_file_read(struct job_file *file, const char *path, struct error *err);
bool job_file_resolve(struct job_file *file, struct error *err);
/* After success: puts the output files in place, and their paths into the result. */
bool job_file_finish(struct job_file *file, cJSON *result, struct error *err);
/* Closes its data files, and leaves no trace of outputs that are not finished. */
void job_file_close(struct job_file *file);
void job_file_free(struct job_file *file);

/* Has a buffer's output come to memory, and after success gives it, mapped. */
bool job_file_capture(struct job_file *file, const char *buffer, struct error *err);
const struct array *job_file_captured(struct job_file *file, const char *buffer,
                                      const cJSON *result, struct error *err);
/* Writes an image that was made from the job's one input, so that it displays as that does. */
bool job_file_write_level(const struct job_file *file, const struct array *image, int fd,
                          struct error *err);

/* For the parts of the resolver. */

/* Finds a member, or NULL, and refuses one that is repeated. */
bool job_file_member(const struct reader *in, const cJSON *object, const char *key, cJSON **member);
/* Refuses any other key that gives a buffer its contents. */
bool job_file_check_sole_source(const struct reader *in, const cJSON *buffer, const char *key);
/* The path that a string in the job stands for. */
bool job_file_path(const struct job_file *file, const struct reader *in, const cJSON *value,
                   const char **path);
/* A buffer's `key`, which leaves `key` alone if there is none. */
bool job_file_key(const struct reader *in, const cJSON *buffer, const char **key);
bool resolve_kernel(const struct job_file *file, const struct reader *in, cJSON *kernel);
/* Compilers' messages then name a kernel's file as the job does. */
void kernel_suggest_filename(cJSON *kernel);
/* Some strings are mistakes as an `output`, and not paths. */
bool output_is_path(const cJSON *output);
/* Adds what a kernel includes to its `headers`. `path` is its file, or NULL. */
bool gather_headers(const struct job_file *file, const struct reader *in, cJSON *kernel,
                    const char *path);
/* Call it once every output is resolved. */
bool resolve_inputs(struct job_file *file, const struct reader *in, cJSON *buffers);
bool resolve_output(struct job_file *file, const struct reader *in, cJSON *buffer);
/* Adds one, with a region's name that no other has. */
struct data_file *job_file_add_data(struct job_file *file, const cJSON *buffer, const char *path);
