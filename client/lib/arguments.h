/* What the placeholders in a job's JSON, {"$arg": index}, stand for. */
#pragma once

#include "client/lib/code.h"
#include "client/lib/view.h"
#include "protocol/number.h"

/* The `kind` of a struct gpud_arg. Programs hold these values, so they may not change. */
enum arg_kind {
	ARG_IN = 1,
	ARG_OUT,
	ARG_INOUT,
	ARG_INTEGER,
	ARG_REAL,
	ARG_JSON,
	ARG_ARRAY,
	ARG_CODE
};

struct job_arg {
	enum arg_kind kind; /* ARG_INTEGER, ARG_REAL, ARG_ARRAY or ARG_CODE */
	bool is_used;       /* an array, as a buffer's `data` or `output` */
	union {
		int64_t integer;
		double real;
		struct view *view;
		struct gpud_code *code;
	};
};

struct job_args {
	struct job_arg *list;
	size_t count;
};

/* Call arguments_free() even if this fails. */
bool arguments_copy(struct job_args *copy, const struct gpud_arg *args, size_t count,
                    struct arena *arena, struct error *err);
void arguments_share(struct job_args *copy, const struct job_args *original, struct arena *arena);
void arguments_free(struct job_args *arguments);

cJSON *placeholder_create(size_t index);
/* What a value stands for, or NULL if it is no placeholder. Takes NULL. */
struct job_arg *arguments_find(const struct job_args *arguments, const cJSON *value);
struct view *arguments_find_view(const struct job_args *arguments, const cJSON *value);

static inline bool argument_is_number(const struct job_arg *argument)
{
	return argument->kind == ARG_INTEGER || argument->kind == ARG_REAL;
}

struct number argument_number(const struct job_arg *argument);
