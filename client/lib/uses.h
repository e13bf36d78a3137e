/* The files, arrays and kept buffers that a job reads and writes. */
#pragma once

#include "client/lib/arguments.h"
#include "client/lib/jobfile/job_file.h"

enum {
	USE_READS = 1,
	USE_WRITES = 2,
	USE_MAY_WRITE = 4, /* a kept buffer; only the daemon knows whether the steps write it */
	USE_STRAY = 8,     /* an array that is in no buffer, as behind a misspelt `output` */
};

struct use {
	enum { USE_FILE, USE_KEPT, USE_ARRAY } kind;
	unsigned access;
	const char *name; /* a file's path without links, or a kept buffer's name */
	const struct view *view;
};

struct uses {
	struct use *list;
	size_t count;
	size_t n_files;
	bool reads_files;
	bool reads_in_place; /* something that the daemon marks after a failure */
	bool may_block;      /* later jobs may have to wait until it is done */
};

/* `file` gives the folder of its paths, and its arena holds the list. */
void uses_list(struct uses *uses, const cJSON *job, const struct job_args *arguments,
               struct job_file *file);

bool use_overlaps(const struct use *one, const struct use *other);
/* Whether the later job has to wait until the earlier is done. The daemon orders what both use in
 * place. The rest is copied here: inputs before a job is sent, and outputs when it is done. */
bool uses_conflict(const struct uses *earlier, const struct uses *later);
