/* The texts of one kernel: its source, the job's own `headers`, and the files that they include.
 * Finds those files as nvcc and glslc do, decides which may be sent, and gives each a name. */
#pragma once

#include "client/lib/jobfile/job_file.h"
#include "protocol/directives.h"

/* What a file holds. Links can make several texts of it, whose #include lines differ in meaning. */
struct contents {
	const char *code;
	size_t number; /* among the kernel's files */
	size_t n_texts;
	bool searches_on; /* it mentions #include_next */
	bool is_imported;
};

struct text {
	cJSON *json;        /* the string that is sent */
	const char *name;   /* among the headers; empty for the source */
	const char *shown;  /* in compilers' messages */
	const char *folder; /* where it lies, or would lie as a file; NULL if nowhere */
	const char *path;   /* in that folder; NULL unless it is a file */
	size_t next_dir;    /* the first of `include_dirs` that its #include_next searches */
	struct contents *contents;
	bool is_given; /* one of the job's own headers */
	struct text *prev, *next;
};

struct texts {
	const struct reader *in;
	struct text *all;   /* the source, and then the others in the order found */
	const char **roots; /* without links; the source's folder, if it has one, comes last */
	size_t n_roots;
	size_t n_include_dirs;
	const char *filename;
	cJSON *kernel;
	cJSON *headers; /* the kernel's; NULL while it has none */
	struct entry *by_name, *by_path, *by_place, *by_inode;
	struct bytes buffer; /* for reading one file after another */
	size_t n_files;
	uint64_t room;
	bool is_too_large; /* for a request, so no more are added */
};

/* Takes `include_dirs` out of the kernel. `path` is its file, or NULL. Leaves `all` empty if the
 * kernel can include no files. */
bool texts_open(struct texts *texts, const struct job_file *file, const struct reader *in,
                cJSON *kernel, const char *path);
/* The texts themselves live in the reader's arena. */
void texts_close(struct texts *texts);

/* The text that a name means, which is added if it is new. NULL if there is none or, with a
 * `refusal`, if it cannot be sent. */
struct text *texts_include(struct texts *texts, const struct text *includer,
                           struct header_name name, const char **refusal);
/* Whether the name means anything. It reads no file. */
bool texts_can_find(struct texts *texts, const struct text *includer, struct header_name name);
/* The header that has this name, or NULL, also for NULL. */
struct text *texts_named(const struct texts *texts, const char *name);
/* Adds a header that is no file and is not among `all`, and returns the name that it got. */
const char *texts_add_header(struct texts *texts, const char *name, const char *code);
