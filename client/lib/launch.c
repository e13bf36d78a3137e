#include "client/lib/launch.h"

#include <stdio.h>

#include "client/lib/json_text.h"

#define KERNEL_KEY "kernel"
#define N_AXES 3

static bool is_array(const struct gpud_arg *arg)
{
	return arg_is_sent(arg) || arg_is_fetched(arg);
}

static size_t count_axes(const struct gpud_launch *launch)
{
	return MAX(launch->dimensions, 1);
}

static bool check_dimensions(const struct gpud_launch *launch, struct error *err)
{
	size_t count = count_axes(launch);

	if (count > N_AXES)
		return error_set(err, ERR_INVALID, "a launch has 1 to 3 `dimensions`, not %zu",
		                 count);
	for (size_t i = 0; i < count; i++)
		if (launch->size[i] > INT64_MAX)
			return error_set(err, ERR_INVALID, "no launch has a `size` of %zu",
			                 launch->size[i]);
	for (size_t i = count; i < N_AXES; i++)
		if (launch->size[i] > 1 || launch->block[i] > 1)
			return error_set(err, ERR_INVALID,
			                 "`size` or `block` has %zu sides, so set `dimensions`",
			                 i + 1);
	return true;
}

bool launch_check(const struct launch_call *call, struct error *err)
{
	if ((call->n_args && !call->args) || call->n_args > UINT16_MAX)
		return error_set(err, ERR_INVALID, "there is no list of %zu arguments",
		                 call->n_args);
	for (size_t i = 0; i < call->n_args; i++) {
		if (call->args[i].kind >= ARG_IN && call->args[i].kind <= ARG_JSON)
			continue;
		error_format(err, ERR_INVALID, "make an argument with gpud_in() or its like");
		return error_locate(err, "args[%zu]", i);
	}
	return check_dimensions(call->launch, err);
}

/* A key that the launch has set too ends up repeated, which the daemon refuses by name. */
static bool add_keys(cJSON *object, const char *field, const char *text, struct error *err)
{
	cJSON *keys = json_from_text(text ?: "{}", err);
	bool ok = keys &&
	          (cJSON_IsObject(keys) || error_set(err, ERR_INVALID, "expected a JSON object"));

	while (ok && keys->child) {
		cJSON *member = cJSON_DetachItemViaPointer(keys, keys->child);

		cJSON_AddItemToObject(object, member->string, member);
	}
	cJSON_Delete(keys);
	return ok || error_locate(err, "%s", field);
}

cJSON *launch_describe_code(const struct gpud_launch *launch, struct error *err)
{
	cJSON *kernel = cJSON_CreateObject();

	cJSON_AddStringToObject(kernel, "source", launch->source ?: "");
	if (add_keys(kernel, "kernel_keys", launch->kernel_keys, err))
		return kernel;
	cJSON_Delete(kernel);
	return NULL;
}

/* `step_keys` may have a grid instead. */
static size_t count_sides(const struct gpud_launch *launch)
{
	return launch->size[0] || !launch->step_keys ? count_axes(launch) : 0;
}

struct gpud_arg *launch_list_arguments(const struct launch_call *call, struct gpud_code *code,
                                       struct arena *arena, size_t *count)
{
	struct gpud_arg *list = ARENA_NEW(arena, struct gpud_arg, call->n_args + N_AXES + 1);

	*count = 0;
	for (const struct gpud_arg *arg = call->args; *count < call->n_args; arg++) {
		struct gpud_array *array =
		        is_array(arg) ? ARENA_NEW(arena, struct gpud_array, 1) : NULL;

		if (array)
			*array = (struct gpud_array){arg->value.array, arg->dtype, .rank = 1,
			                             .shape = (const int64_t *)&arg->count};
		/* JSON stands in the job itself, so anything can hold its place here. */
		list[(*count)++] = array                   ? gpud_array(array)
		                   : arg->kind == ARG_JSON ? gpud_code(code)
		                                           : *arg;
	}
	list[(*count)++] = gpud_code(code);
	for (size_t i = 0; i < count_sides(call->launch); i++)
		list[(*count)++] = gpud_integer((int64_t)call->launch->size[i]);
	return list;
}

static void append_text(struct bytes *out, const char *text)
{
	bytes_append(out, &(bool){text != NULL}, sizeof(bool));
	if (text)
		bytes_append(out, text, strlen(text) + 1);
}

static bool has_no_threads(const struct gpud_launch *launch)
{
	for (size_t i = 0; i < count_axes(launch); i++)
		if (!launch->size[i])
			return true;
	return false;
}

static bool is_written(const struct gpud_arg *arg)
{
	return arg->count && arg_is_fetched(arg);
}

void launch_identify(struct bytes *out, const struct launch_call *call)
{
	const struct gpud_launch *launch = call->launch;
	const char *texts[] = {launch->entry, launch->device, launch->job_keys, launch->step_keys};
	const uint8_t traits[] = {count_axes(launch), !launch->size[0], has_no_threads(launch)};

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		append_text(out, texts[i]);
	bytes_append(out, traits, sizeof(traits));
	bytes_append(out, launch->block, sizeof(launch->block));
	for (const struct gpud_arg *arg = call->args; arg < call->args + call->n_args; arg++) {
		const uint8_t form[] = {arg->kind, is_written(arg)};

		bytes_append(out, form, sizeof(form));
		if (arg->kind == ARG_JSON)
			append_text(out, arg->value.json);
	}
}

/* Declares the array's buffer, and returns its name. */
static cJSON *add_array(cJSON *buffers, const struct gpud_arg *arg, size_t index)
{
	char name[sizeof("arg65535")];

	snprintf(name, sizeof(name), "arg%u", (uint16_t)index);

	cJSON *buffer = cJSON_AddObjectToObject(buffers, name);
	if (arg_is_sent(arg))
		cJSON_AddItemToObject(buffer, "data", placeholder_create(index));
	if (arg_is_fetched(arg))
		cJSON_AddItemToObject(buffer, "output", placeholder_create(index));
	return cJSON_CreateString(name);
}

static bool add_args(cJSON *buffers, cJSON *step, const struct launch_call *call, struct error *err)
{
	cJSON *list = cJSON_AddArrayToObject(step, "args");

	for (size_t i = 0; i < call->n_args; i++) {
		const struct gpud_arg *arg = &call->args[i];
		cJSON *item = is_array(arg)           ? add_array(buffers, arg, i)
		              : arg->kind == ARG_JSON ? json_from_text(arg->value.json ?: "", err)
		                                      : placeholder_create(i);

		if (!cJSON_AddItemToArray(list, item))
			return error_locate(err, "args[%zu]", i);
	}
	return true;
}

static bool add_dimensions(cJSON *step, const struct launch_call *call, struct error *err)
{
	const struct gpud_launch *launch = call->launch;
	bool has_size = launch->size[0] || !json_get(step, "grid");
	bool has_block = launch->block[0] || launch->block[1] || launch->block[2];
	cJSON *size = has_size ? cJSON_AddArrayToObject(step, "size") : NULL;
	cJSON *block = has_block ? cJSON_AddArrayToObject(step, "block") : NULL;

	for (size_t i = 0; size && i < count_axes(launch); i++)
		cJSON_AddItemToArray(size, count_sides(launch)
		                                   ? placeholder_create(call->n_args + 1 + i)
		                                   : cJSON_CreateNumber((double)launch->size[i]));
	for (size_t i = 0; block && i < count_axes(launch); i++)
		cJSON_AddItemToArray(block, cJSON_CreateNumber((double)launch->block[i]));
	for (size_t i = 0; has_size && has_no_threads(launch) && i < call->n_args; i++)
		if (is_written(&call->args[i]))
			return error_set(
			        err, ERR_INVALID,
			        "`size` is 0 or has a side of 0, so nothing would write args[%zu]",
			        i);
	return true;
}

cJSON *launch_describe_job(const struct launch_call *call, struct error *err)
{
	const struct gpud_launch *launch = call->launch;
	cJSON *job = cJSON_CreateObject();
	cJSON *kernel = cJSON_CreateObject();
	cJSON *step = cJSON_CreateObject();

	cJSON_AddItemToObject(cJSON_AddObjectToObject(job, "kernels"), KERNEL_KEY, kernel);
	cJSON_AddItemToObject(kernel, "code", placeholder_create(call->n_args));
	if (launch->entry)
		cJSON_AddStringToObject(kernel, "entry", launch->entry);
	if (launch->device)
		cJSON_AddStringToObject(job, "device", launch->device);

	cJSON *buffers = cJSON_AddObjectToObject(job, "buffers");
	cJSON_AddItemToArray(cJSON_AddArrayToObject(job, "steps"), step);
	cJSON_AddStringToObject(step, "kernel", KERNEL_KEY);
	if (add_keys(step, "step_keys", launch->step_keys, err) &&
	    add_dimensions(step, call, err) && add_args(buffers, step, call, err) &&
	    add_keys(job, "job_keys", launch->job_keys, err))
		return job;
	cJSON_Delete(job);
	return NULL;
}
