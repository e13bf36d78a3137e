#include "client/lib/launch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/json_text.h"
#include "client/lib/staging.h"
#include "protocol/dtype.h"

#define KERNEL_KEY "kernel"
#define ARRAY_ALIGNMENT 256
#define MAX_STAGED_BYTES ((uint64_t)1 << 52) /* so that a double holds every offset */

#define DTYPE(id, ...) \
	_Static_assert((int)GPUD_##id == (int)DTYPE_##id, "gpud.h must follow dtypes.def");
#include "protocol/dtypes.def"
#undef DTYPE

static cJSON *create_sides(const size_t *sides, size_t count)
{
	cJSON *list = cJSON_CreateArray();

	for (size_t i = 0; i < count; i++)
		cJSON_AddItemToArray(list, cJSON_CreateNumber((double)sides[i]));
	return list;
}

static cJSON *create_integer(int64_t value)
{
	char digits[sizeof("-9223372036854775808")];

	snprintf(digits, sizeof(digits), "%" PRId64, value);
	return cJSON_CreateRaw(digits);
}

static bool place_array(struct launch_job *job, const struct gpud_arg *arg, struct extent *extent,
                        struct error *err)
{
	if ((unsigned)arg->dtype >= DTYPE_COUNT)
		return error_set(err, ERR_INVALID, "%d is not a dtype", (int)arg->dtype);
	if (arg->count && !arg->value.array)
		return error_set(err, ERR_INVALID, "the array is NULL");

	size_t element_size = dtype_size((enum dtype)arg->dtype);
	uint64_t offset = roundup(job->staged_bytes, ARRAY_ALIGNMENT);
	if (arg->count > (MAX_STAGED_BYTES - offset) / element_size)
		return error_set(err, ERR_INVALID, "no array has %zu elements", arg->count);
	*extent = (struct extent){offset, (uint64_t)arg->count * element_size};
	job->staged_bytes = extent->offset + extent->size;
	return true;
}

static void point_at(cJSON *object, struct extent extent)
{
	cJSON_AddStringToObject(object, "region", STAGING_REGION);
	cJSON_AddNumberToObject(object, "byte_offset", (double)extent.offset);
}

/* Declares the array's buffer, and returns its name. */
static cJSON *add_array(struct launch_job *job, const struct gpud_arg *arg, size_t index,
                        struct error *err)
{
	struct extent *extent = &job->extents[index];
	char name[32];

	if (!place_array(job, arg, extent, err))
		return NULL;
	snprintf(name, sizeof(name), "arg%zu", index);

	cJSON *buffer = cJSON_AddObjectToObject(json_get(job->json, "buffers"), name);
	cJSON_AddStringToObject(buffer, "dtype", dtype_names[arg->dtype]);
	cJSON_AddItemToObject(buffer, "shape", create_sides(&arg->count, 1));
	if (extent->size && arg->kind != ARG_OUT)
		point_at(buffer, *extent);
	if (extent->size && arg->kind != ARG_IN)
		point_at(cJSON_AddObjectToObject(buffer, "output"), *extent);
	return cJSON_CreateString(name);
}

static cJSON *describe_arg(struct launch_job *job, const struct gpud_arg *arg, size_t index,
                           struct error *err)
{
	switch (arg->kind) {
	case ARG_IN:
	case ARG_OUT:
	case ARG_INOUT:
		return add_array(job, arg, index, err);
	case ARG_INTEGER:
		return create_integer(arg->value.integer);
	case ARG_REAL:
		return cJSON_CreateNumber(arg->value.real);
	case ARG_JSON:
		return json_from_text(arg->value.json ?: "", err);
	default:
		error_format(err, ERR_INVALID, "make an argument with gpud_in() or its like");
		return NULL;
	}
}

static bool add_args(struct launch_job *job, cJSON *step, const struct gpud_arg *args,
                     size_t n_args, struct error *err)
{
	cJSON *list = cJSON_AddArrayToObject(step, "args");

	for (size_t i = 0; i < n_args; i++)
		if (!cJSON_AddItemToArray(list, describe_arg(job, &args[i], i, err)))
			return error_locate(err, "args[%zu]", i);
	return true;
}

static bool add_dimensions(cJSON *step, const struct gpud_launch *launch, struct error *err)
{
	size_t count = MAX(launch->dimensions, 1);

	if (count > ARRAY_LENGTH(launch->size))
		return error_set(err, ERR_INVALID, "a launch has 1 to 3 `dimensions`, not %zu",
		                 count);
	for (size_t i = count; i < ARRAY_LENGTH(launch->size); i++)
		if (launch->size[i] > 1 || launch->block[i] > 1)
			return error_set(err, ERR_INVALID,
			                 "`size` or `block` has %zu sides, so set `dimensions`",
			                 i + 1);
	if (launch->size[0] || !json_get(step, "grid"))
		cJSON_AddItemToObject(step, "size", create_sides(launch->size, count));
	if (launch->block[0] || launch->block[1] || launch->block[2])
		cJSON_AddItemToObject(step, "block", create_sides(launch->block, count));
	return true;
}

static bool is_written(const struct gpud_arg *arg)
{
	return arg->count && (arg->kind == ARG_OUT || arg->kind == ARG_INOUT);
}

static bool has_no_threads(const cJSON *step)
{
	const cJSON *side;

	cJSON_ArrayForEach (side, json_get(step, "size"))
		if (side->valuedouble == 0)
			return true;
	return false;
}

/* Either mistake would leave an array with numbers that no kernel computed. */
static bool check_outputs(const struct launch_job *job, const cJSON *step,
                          const struct gpud_arg *args, size_t n_args, struct error *err)
{
	for (size_t i = 0; i < n_args; i++) {
		uintptr_t start = (uintptr_t)args[i].value.array;

		if (!is_written(&args[i]))
			continue;
		if (has_no_threads(step))
			return error_set(
			        err, ERR_INVALID,
			        "`size` is 0 or has a side of 0, so nothing would write args[%zu]",
			        i);
		for (size_t j = 0; j < i; j++) {
			uintptr_t other = (uintptr_t)args[j].value.array;

			if (is_written(&args[j]) && start < other + job->extents[j].size &&
			    other < start + job->extents[i].size)
				return error_set(err, ERR_INVALID,
				                 "the outputs args[%zu] and args[%zu] overlap", j,
				                 i);
		}
	}
	return true;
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

bool launch_job_make(struct launch_job *job, const struct gpud_launch *launch,
                     const struct gpud_arg *args, size_t n_args, struct error *err)
{
	*job = (struct launch_job){0};
	if (!launch || !launch->source)
		return error_set(err, ERR_INVALID, "a launch needs `source`");
	if ((n_args && !args) || n_args > UINT16_MAX)
		return error_set(err, ERR_INVALID, "there is no list of %zu arguments", n_args);
	job->json = cJSON_CreateObject();
	job->extents = allocate(n_args * sizeof(*job->extents));

	cJSON *kernel =
	        cJSON_AddObjectToObject(cJSON_AddObjectToObject(job->json, "kernels"), KERNEL_KEY);
	cJSON_AddStringToObject(kernel, "source", launch->source);
	if (launch->entry)
		cJSON_AddStringToObject(kernel, "entry", launch->entry);
	if (launch->device)
		cJSON_AddStringToObject(job->json, "device", launch->device);
	cJSON_AddObjectToObject(job->json, "buffers");

	cJSON *step = cJSON_CreateObject();
	cJSON_AddItemToArray(cJSON_AddArrayToObject(job->json, "steps"), step);
	cJSON_AddStringToObject(step, "kernel", KERNEL_KEY);
	return add_keys(step, "step_keys", launch->step_keys, err) &&
	       add_dimensions(step, launch, err) && add_args(job, step, args, n_args, err) &&
	       check_outputs(job, step, args, n_args, err) &&
	       add_keys(job->json, "job_keys", launch->job_keys, err) &&
	       add_keys(kernel, "kernel_keys", launch->kernel_keys, err);
}

void launch_job_free(struct launch_job *job)
{
	cJSON_Delete(job->json);
	free(job->extents);
	*job = (struct launch_job){0};
}
