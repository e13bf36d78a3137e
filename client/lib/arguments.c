#include "client/lib/arguments.h"

#define PLACEHOLDER_KEY "$arg"

struct gpud_arg gpud_integer(int64_t value)
{
	return (struct gpud_arg){ARG_INTEGER, .value.integer = value};
}

struct gpud_arg gpud_real(double value)
{
	return (struct gpud_arg){ARG_REAL, .value.real = value};
}

struct gpud_arg gpud_array(const struct gpud_array *array)
{
	return (struct gpud_arg){ARG_ARRAY, .value.view = array};
}

struct gpud_arg gpud_code(struct gpud_code *code)
{
	return (struct gpud_arg){ARG_CODE, .value.code = code};
}

static bool copy_one(struct job_arg *copy, const struct gpud_arg *arg, struct arena *arena,
                     struct error *err)
{
	if (arg->kind == ARG_INTEGER) {
		*copy = (struct job_arg){ARG_INTEGER, .integer = arg->value.integer};
	} else if (arg->kind == ARG_REAL) {
		*copy = (struct job_arg){ARG_REAL, .real = arg->value.real};
	} else if (arg->kind == ARG_CODE && arg->value.code) {
		*copy = (struct job_arg){ARG_CODE, .code = code_hold(arg->value.code)};
	} else if (arg->kind == ARG_ARRAY && arg->value.view) {
		*copy = (struct job_arg){ARG_ARRAY, .view = ARENA_NEW(arena, struct view, 1)};
		return view_init(copy->view, arg->value.view, arena, err);
	} else {
		return error_set(err, ERR_INVALID,
		                 "a job takes gpud_array(), gpud_code(), gpud_integer() and "
		                 "gpud_real()");
	}
	return true;
}

bool arguments_copy(struct job_args *copy, const struct gpud_arg *args, size_t count,
                    struct arena *arena, struct error *err)
{
	if (count && !args)
		return error_set(err, ERR_INVALID, "there is no list of %zu arguments", count);
	copy->list = ARENA_NEW(arena, struct job_arg, count);
	for (copy->count = 0; copy->count < count; copy->count++)
		if (!copy_one(&copy->list[copy->count], &args[copy->count], arena, err))
			return error_locate(err, "args[%zu]", copy->count);
	return true;
}

void arguments_share(struct job_args *copy, const struct job_args *original, struct arena *arena)
{
	struct gpud_arg *args = ARENA_NEW(arena, struct gpud_arg, original->count);
	struct error ignored;

	for (size_t i = 0; i < original->count; i++) {
		const struct job_arg *argument = &original->list[i];

		args[i] = argument->kind == ARG_ARRAY  ? gpud_array(&argument->view->array)
		          : argument->kind == ARG_CODE ? gpud_code(argument->code)
		          : argument->kind == ARG_REAL ? gpud_real(argument->real)
		                                       : gpud_integer(argument->integer);
	}
	arguments_copy(copy, args, original->count, arena, &ignored);
}

void arguments_free(struct job_args *arguments)
{
	for (size_t i = 0; i < arguments->count; i++)
		if (arguments->list[i].kind == ARG_CODE)
			gpud_code_free(arguments->list[i].code);
}

cJSON *placeholder_create(size_t index)
{
	cJSON *placeholder = cJSON_CreateObject();

	cJSON_AddNumberToObject(placeholder, PLACEHOLDER_KEY, (double)index);
	return placeholder;
}

struct job_arg *arguments_find(const struct job_args *arguments, const cJSON *value)
{
	const cJSON *index = value ? value->child : NULL;

	return index && index->string && !index->next && !strcmp(index->string, PLACEHOLDER_KEY) &&
	                       cJSON_IsNumber(index) && (size_t)index->valueint < arguments->count
	               ? &arguments->list[index->valueint]
	               : NULL;
}

struct view *arguments_find_view(const struct job_args *arguments, const cJSON *value)
{
	struct job_arg *argument = arguments_find(arguments, value);

	if (!argument || argument->kind != ARG_ARRAY)
		return NULL;
	argument->is_used = true;
	return argument->view;
}

struct number argument_number(const struct job_arg *argument)
{
	bool is_negative = argument->integer < 0;
	uint64_t bits = (uint64_t)argument->integer;

	return argument->kind == ARG_REAL
	               ? number_from_double(argument->real)
	               : number_from_integer(is_negative, is_negative ? -bits : bits);
}
