/* Plans and binds a client's job with a runner's device and a compiler's signatures.
 * The input has, as in wire.h, an API, an array of one device, a count and so many programs. The
 * job's text comes last, where it can change its length.
 *
 * Some of the job's numbers are then made vars. The plan that was built for other values, and is
 * patched with those numbers, must be the same as the job's own. */
#include <stdlib.h>

#include "daemon/prepare/prepared.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/planning.h"

enum { MAX_PROGRAMS = 64, MAX_VARS = 6 };

struct scene {
	enum api api;
	const struct device_info *device;
	struct program programs[MAX_PROGRAMS];
	size_t n_programs;
	struct span text;
	struct arena arena;
};

static bool read_scene(struct span input, struct scene *scene)
{
	struct wire_reader in = {.rest = input};
	size_t n_devices;

	scene->api = wire_get_below(&in, API_COUNT);
	scene->device = wire_get_array(&in, sizeof(*scene->device), &n_devices);
	scene->n_programs = wire_get_below(&in, MAX_PROGRAMS + 1);
	for (size_t i = 0; i < scene->n_programs; i++) {
		struct span encoded = wire_get_span(&in);

		/* In memory of its own, a read past its end is seen. */
		encoded.data = arena_copy(&scene->arena, encoded.data, encoded.size);
		if (!program_decode(encoded, &scene->arena, &scene->programs[i]) ||
		    !scene->programs[i].n_entries)
			return false;
	}
	scene->text = in.rest;
	return !in.failed && n_devices == 1 && device_info_is_valid(scene->device);
}

/* The runner copies between an image and its buffer by the image's size. */
static void check_image(const struct plan *plan, const struct plan_binding *binding)
{
	unsigned __int128 size = (uint64_t)binding->channels * dtype_size(binding->dtype);

	assert(binding->channels == 1 || binding->channels == 2 || binding->channels == 4);
	for (size_t axis = 0; axis < ARRAY_LENGTH(binding->extent); axis++)
		size *= binding->extent[axis];
	assert(size && size <= plan->buffers[binding->buffer].size);
}

/* An address or an object goes among a launch's values, or into a table. */
static void check_place(const struct plan *plan, const struct plan_binding *binding, uint64_t start,
                        uint64_t room)
{
	struct tensor_map map;

	if (binding->table) {
		assert(binding->table >= plan->n_job_buffers && binding->table < plan->n_buffers);
		assert(binding->buffer != NO_BUFFER);
		start = plan->buffers[binding->table].from_offset;
		room = plan->buffers[binding->table].size;
	}
	assert(binding_is_direct(binding) || plan->has_objects);
	assert(binding->address + sizeof(uint64_t) <= room);
	if (binding->kind != BINDING_TENSOR_MAP)
		return;
	assert(binding->address + TENSOR_MAP_BYTES <= room);
	memcpy(&map, (const char *)plan->data.data + start + binding->address, sizeof(map));
	assert(map.span <= plan->buffers[binding->buffer].size - binding->offset);
}

static void check_launch(const struct plan *plan, const struct plan_command *command,
                         const struct signature *signature, const struct device_info *device)
{
	const struct plan_launch *launch = &command->launch;
	unsigned __int128 threads = 1;

	for (size_t axis = 0; axis < 3; axis++) {
		assert(launch->grid[axis] <= device->max_grid[axis]);
		threads *= launch->block[axis];
	}
	assert(threads && threads <= device->max_threads);
	assert(launch->values + signature->value_bytes <= plan->data.size);
	for (size_t i = 0; i < command->n_bindings; i++) {
		const struct plan_binding *binding = &plan->bindings[command->first_binding + i];

		assert(binding->parameter < signature->n_parameters);
		if (signature->parameters[binding->parameter].kind == PARAMETER_VALUE)
			check_place(plan, binding, launch->values, signature->value_bytes);
	}
}

/* Runners take a plan on trust, so all that it refers to must be there. */
static void check_plan(struct span encoded, const struct compiled_kernel *kernels,
                       const struct device_info *device)
{
	struct plan plan;
	bool decoded = plan_decode(encoded, &plan);

	assert(decoded);
	for (size_t i = 0; i < plan.n_buffers; i++)
		if (plan.buffers[i].source == SOURCE_INLINE)
			assert(plan.buffers[i].from_offset + plan.buffers[i].size <=
			       plan.data.size);
	for (size_t i = 0; i < plan.n_values + plan.n_indices; i++) {
		const struct plan_patch *patch =
		        i < plan.n_values ? &plan.values[i] : &plan.indices[i - plan.n_values];

		assert(patch->offset + dtype_size(patch->dtype) <= plan.data.size);
		assert(patch->buffer == NO_BUFFER || patch->buffer < plan.n_buffers);
		assert(i < plan.n_values || patch->var < plan.n_depths);
	}
	for (size_t i = 0; i < plan.n_bindings; i++) {
		const struct plan_binding *binding = &plan.bindings[i];

		assert(binding->buffer == NO_BUFFER ||
		       (binding->buffer < plan.n_buffers &&
		        binding->offset <= plan.buffers[binding->buffer].size));
		if (binding_is_image(binding))
			check_image(&plan, binding);
	}
	for (size_t i = 0; i < plan.n_commands; i++) {
		const struct plan_command *command = &plan.commands[i];

		assert(command->length < plan.n_commands - i);
		assert(command->first_binding + command->n_bindings <= plan.n_bindings);
		if (command->kind == COMMAND_LAUNCH)
			check_launch(&plan, command,
			             kernels[command->launch.kernel].program->entries, device);
		else if (command->kind == COMMAND_SET || command->kind == COMMAND_GET)
			assert(command->variable.index <
			       kernels[command->variable.kernel].program->n_variables);
	}
}

static bool bind_checked(struct scene *scene, const struct job_spec *job,
                         const struct value *values, struct bytes *plan)
{
	struct compiled_kernel *kernels =
	        ARENA_NEW(&scene->arena, struct compiled_kernel, job->n_kernels);
	struct error err = {0};

	if (job->n_kernels && !scene->n_programs)
		return false;
	for (size_t i = 0; i < job->n_kernels; i++)
		kernels[i].program = &scene->programs[i % scene->n_programs];
	if (!bind_job(job, values, kernels, scene->device, plan, &err)) {
		assert_explained(&err);
		return false;
	}
	check_plan(bytes_span(plan), kernels, scene->device);
	return true;
}

static bool parse_with_vars(struct scene *scene, const cJSON *json, struct job_spec *job)
{
	struct error err;

	return job_parse(json, &(struct job_rules){&default_limits, .takes_values = true},
	                 &scene->arena, job, &err);
}

static void list_numbers(cJSON *parent, struct bytes *places)
{
	cJSON *value;

	cJSON_ArrayForEach (value, parent) {
		if (cJSON_IsNumber(value))
			bytes_append(places, &value, sizeof(cJSON *));
		list_numbers(value, places);
	}
}

/* Moves a number into `values`, if a var for a number may stand in its place. */
static void make_var(struct scene *scene, cJSON *json, cJSON *number, cJSON *values)
{
	const char *name = arena_format(&scene->arena, "v%d", cJSON_GetArraySize(values));
	int type = number->type;
	struct job_spec job;

	if (!cJSON_IsNumber(number))
		return;

	cJSON *copy = cJSON_Duplicate(number, false);
	number->type = cJSON_Object;
	cJSON_AddStringToObject(number, "var", name);
	if (parse_with_vars(scene, json, &job) && job_find_var(&job, name) &&
	    !job_find_var(&job, name)->is_data) {
		cJSON_AddItemToObject(values, name, copy);
		return;
	}
	cJSON_DeleteItemFromObject(number, "var");
	number->type = type;
	cJSON_Delete(copy);
}

static cJSON *make_vars(struct scene *scene, cJSON *json)
{
	cJSON *values = cJSON_CreateObject();
	unsigned seed = scene->text.size;
	struct bytes list = {0};

	list_numbers(json, &list);
	for (size_t i = 0, count = list.size / sizeof(cJSON *); count && i < MAX_VARS; i++)
		make_var(scene, json, ((cJSON **)list.data)[rand_r(&seed) % count], values);
	bytes_free(&list);
	return values;
}

/* The same values by way of a frame. Leaves them if one does not fit there. */
static void reframe(const struct reader *in, const struct job_spec *job, struct values *values)
{
	struct bytes frame = {0};
	bool fits = true;

	for (size_t i = 0; i < job->n_vars; i++) {
		const struct number *number = &values->list[i].number;
		uint64_t bits = number->negative ? -number->magnitude : number->magnitude;
		struct frame_value value = {job->vars[i].name, FRAME_INTEGER, {(int64_t)bits}};

		if (number->kind == NUMBER_REAL || !bits)
			value = (struct frame_value){value.name, FRAME_REAL, .real = number->real};
		fits &= number->kind == NUMBER_REAL || number->magnitude <= INT64_MAX;
		frame_put_value(&frame, &value);
	}
	if (fits &&
	    !values_decode(in, &(struct wire_reader){.rest = bytes_span(&frame)}, job, values))
		abort();
	bytes_free(&frame);
}

static void check_same_plan(const struct plan *plan, const char *data, const struct plan *own)
{
	assert(plan->data.size == own->data.size && !memcmp(data, own->data.data, own->data.size));
	assert(plan->n_buffers == own->n_buffers && plan->n_commands == own->n_commands &&
	       plan->n_bindings == own->n_bindings);
	assert(!memcmp(plan->bindings, own->bindings, own->n_bindings * sizeof(*own->bindings)));
	for (size_t i = 0; i < own->n_buffers; i++)
		assert(plan->buffers[i].size == own->buffers[i].size &&
		       plan->buffers[i].from_offset == own->buffers[i].from_offset &&
		       plan->buffers[i].to_offset == own->buffers[i].to_offset);
	for (size_t i = 0; i < own->n_commands; i++) {
		const struct plan_command *command = &plan->commands[i];

		assert(command->kind == own->commands[i].kind);
		if (command->kind == COMMAND_LOOP)
			assert(command->loop.repeat == own->commands[i].loop.repeat);
		if (command->kind == COMMAND_LAUNCH)
			assert(!memcmp(&command->launch, &own->commands[i].launch,
			               sizeof(command->launch)));
	}
}

/* Builds the job for the sizes among the values, and zeros for the rest. */
static bool build(struct scene *scene, const struct job_spec *job, const struct values *values,
                  struct prepared *built)
{
	struct value *others =
	        arena_copy(&scene->arena, values->list, job->n_vars * sizeof(*others));
	struct error err;

	for (size_t i = 0; i < job->n_vars; i++)
		if (!job->vars[i].is_size)
			others[i].number = number_from_integer(false, 0);
	job_instantiate(job, others, &scene->arena, &built->spec);
	built->spec.is_prepared = false; /* or it would get one more built-in kernel */
	return plan_job(&built->spec, scene->api, scene->device, &scene->arena, &err) &&
	       bind_checked(scene, &built->spec, others, &built->encoded) &&
	       plan_decode(bytes_span(&built->encoded), &built->plan);
}

/* `own` is the plan of the job as it came, or NULL if that was refused. */
static void check_vars(struct scene *scene, cJSON *json, const struct plan *own)
{
	cJSON *given = make_vars(scene, json);
	struct prepared built = {0};
	struct values values;
	struct job_spec job;
	struct error err;
	struct reader in = {given, &scene->arena, &err};
	bool ok = parse_with_vars(scene, json, &job) && values_parse(&in, given, &job, &values);

	if (ok && scene->text.size % 2)
		reframe(&in, &job, &values);
	ok = ok && build(scene, &job, &values, &built);

	const struct plan *plan = &built.plan;
	uint64_t *elements = ARENA_NEW(&scene->arena, uint64_t, plan->n_values);
	ok = ok && prepared_convert(&built, values.list, elements);
	assert(ok == (own != NULL));
	if (ok) {
		char *data = arena_copy(&scene->arena, plan->data.data, plan->data.size);

		for (size_t i = 0; i < plan->n_values; i++)
			memcpy(data + plan->values[i].offset, &elements[i],
			       dtype_size(plan->values[i].dtype));
		check_same_plan(plan, data, own);
	}
	bytes_free(&built.encoded);
	cJSON_Delete(given);
}

static void check_job(struct scene *scene, cJSON *json)
{
	struct bytes encoded = {0};
	struct job_spec job;
	struct plan plan;
	struct error err;

	if (!job_parse(json, &(struct job_rules){.limits = &default_limits}, &scene->arena, &job,
	               &err))
		return;

	bool ok = plan_job(&job, scene->api, scene->device, &scene->arena, &err) &&
	          bind_checked(scene, &job, NULL, &encoded) &&
	          plan_decode(bytes_span(&encoded), &plan);
	check_vars(scene, json, ok ? &plan : NULL);
	bytes_free(&encoded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct scene scene = {0};
	struct error err;
	cJSON *json =
	        read_scene((struct span){data, size}, &scene) ? parse_span(scene.text, &err) : NULL;

	if (json)
		check_job(&scene, json);
	cJSON_Delete(json);
	arena_free(&scene.arena);
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
	struct scene scene = {0};

	read_scene((struct span){data, size}, &scene);
	arena_free(&scene.arena);
	return mutate_with_json(data, size, max_size, size - scene.text.size, seed);
}
