#include "tests/unit/random_job.h"

#include <inttypes.h>
#include <math.h>

#include "base/base64.h"
#include "base/json.h"
#include "tests/unit/unit.h"

enum { MAX_ITEMS = 4, MAX_DEPTH = 2 };

struct maker {
	uint64_t *state;
	struct arena *arena;
	struct job_spec *job;
};

static uint64_t below(const struct maker *maker, uint64_t bound)
{
	return unit_below(maker->state, bound);
}

static const char *make_text(const struct maker *maker)
{
	static const char *const pieces[] = {"a", "1", " ", "\"", "\\", "/", "\t", "é", "€", "😀"};
	const char *text = "";

	do
		text = arena_format(maker->arena, "%s%s", text,
		                    pieces[below(maker, ARRAY_LENGTH(pieces))]);
	while (below(maker, 4));
	return text;
}

static const char *add_text(const struct maker *maker, cJSON *object, const char *key)
{
	const char *text = make_text(maker);

	cJSON_AddStringToObject(object, key, text);
	return text;
}

/* Of any length in bits, from `lowest` to a little over 2^61. */
static uint64_t add_integer(const struct maker *maker, cJSON *parent, const char *key,
                            uint64_t lowest)
{
	uint64_t value = lowest + below(maker, (uint64_t)1 << below(maker, 62));
	cJSON *json = cJSON_CreateRaw(arena_format(maker->arena, "%" PRIu64, value));

	if (key)
		cJSON_AddItemToObject(parent, key, json);
	else
		cJSON_AddItemToArray(parent, json);
	return value;
}

/* Any bits but a NaN's, written by the C library and not by the code under test. */
static cJSON *make_element(const struct maker *maker, enum dtype dtype, void *element)
{
	unsigned spare_bits = 64 - (dtype == DTYPE_BOOL ? 1 : 8 * dtype_size(dtype));
	uint64_t bits;
	double value;

	do {
		bits = unit_random(maker->state) >> spare_bits;
		value = number_load(dtype, &bits);
	} while (isnan(value));
	memcpy(element, &bits, dtype_size(dtype));
	if (dtype == DTYPE_BOOL)
		return cJSON_CreateBool(bits != 0);
	if (isinf(value))
		return cJSON_CreateRaw(value < 0 ? "-Infinity" : "\"Infinity\"");
	if (dtype_class(dtype) == DTYPE_CLASS_FLOAT)
		return cJSON_CreateRaw(
		        arena_format(maker->arena, below(maker, 2) ? "%.17g" : "%.16E", value));

	uint64_t magnitude = value < 0 ? -bits << spare_bits >> spare_bits : bits;
	char *digits = arena_format(maker->arena, "%s%" PRIu64, value < 0 ? "-" : "", magnitude);
	return below(maker, 4) ? cJSON_CreateRaw(digits) : cJSON_CreateString(digits);
}

static cJSON *make_number(const struct maker *maker, enum dtype dtype, struct number *number)
{
	uint64_t bits = 0;
	cJSON *json = make_element(maker, dtype, &bits);
	unsigned spare_bits = 64 - 8 * dtype_size(dtype);

	*number = (struct number){.real = number_load(dtype, &bits)};
	number->negative = number->real < 0;
	number->magnitude = number->negative ? -bits << spare_bits >> spare_bits : bits;
	return json;
}

static cJSON *make_elements(const struct maker *maker, enum dtype dtype, struct shape shape,
                            char **next)
{
	if (!shape.rank && dtype_class(dtype) == DTYPE_CLASS_COMPLEX) {
		cJSON *json = cJSON_CreateObject();

		json_set(json, "re", make_elements(maker, dtype_part(dtype), shape, next));
		json_set(json, "im", make_elements(maker, dtype_part(dtype), shape, next));
		return json;
	}
	if (!shape.rank) {
		*next += dtype_size(dtype);
		return make_element(maker, dtype, *next - dtype_size(dtype));
	}
	struct shape inner = {shape.sides + 1, shape.rank - 1};
	cJSON *list = cJSON_CreateArray();
	for (uint64_t i = 0; i < shape.sides[0]; i++)
		cJSON_AddItemToArray(list, make_elements(maker, dtype, inner, next));
	return list;
}

static void add_layout(const struct maker *maker, cJSON *json, struct buffer_spec *buffer)
{
	size_t n_earlier = buffer - maker->job->buffers;

	if (n_earlier && !below(maker, 3)) {
		const struct buffer_spec *model = &maker->job->buffers[below(maker, n_earlier)];

		cJSON_AddStringToObject(json, "like", model->name);
		buffer->dtype = model->dtype;
		buffer->shape = model->shape;
		return;
	}
	buffer->dtype = below(maker, DTYPE_COUNT);
	buffer->shape.rank = below(maker, MAX_ITEMS);
	buffer->shape.sides = ARENA_NEW(maker->arena, uint64_t, buffer->shape.rank);
	cJSON_AddStringToObject(json, "dtype", dtype_names[buffer->dtype]);
	cJSON *sides = cJSON_AddArrayToObject(json, "shape");
	for (size_t i = 0; i < buffer->shape.rank; i++) {
		buffer->shape.sides[i] = 1 + below(maker, 3);
		cJSON_AddItemToArray(sides, cJSON_CreateNumber((double)buffer->shape.sides[i]));
	}
}

static void add_inline_data(const struct maker *maker, cJSON *json, struct buffer_spec *buffer)
{
	struct shape flat = {&(uint64_t){buffer->size / dtype_size(buffer->dtype)}, 1};
	char *next = arena_allocate(maker->arena, buffer->size);
	struct bytes base64 = {0};

	buffer->data = next;
	json_set(
	        json, "data",
	        make_elements(maker, buffer->dtype, below(maker, 2) ? flat : buffer->shape, &next));
	if (below(maker, 4))
		return;
	base64_encode(&base64, (struct span){buffer->data, buffer->size});
	cJSON_DeleteItemFromObject(json, "data");
	cJSON_AddStringToObject(json, "base64", base64.data);
	bytes_free(&base64);
}

static void add_contents(const struct maker *maker, cJSON *json, struct buffer_spec *buffer)
{
	buffer->source = below(maker, 2) ? SOURCE_INLINE : below(maker, SOURCE_NONE);
	if (buffer->source == SOURCE_INLINE) {
		add_inline_data(maker, json, buffer);
	} else if (buffer->source == SOURCE_FILL) {
		json_set(json, "fill",
		         make_number(maker, dtype_part(buffer->dtype), &buffer->fill));
	} else if (buffer->source == SOURCE_RANDOM) {
		buffer->random.seed =
		        add_integer(maker, cJSON_AddObjectToObject(json, "random"), "seed", 0);
	} else if (buffer->source == SOURCE_REGION) {
		buffer->from.name = add_text(maker, json, "region");
		buffer->from.offset = add_integer(maker, json, "byte_offset", 0);
	} else if (buffer->source == SOURCE_KEPT) {
		buffer->from.name = buffer->name;
		cJSON_AddStringToObject(json, "from", buffer->name);
	}
}

static void add_output(const struct maker *maker, cJSON *json, struct buffer_spec *buffer)
{
	buffer->output = below(maker, OUTPUT_REGION + 1);
	if (buffer->output == OUTPUT_DATA) {
		cJSON_AddTrueToObject(json, "output");
	} else if (buffer->output == OUTPUT_BASE64) {
		cJSON_AddTrueToObject(cJSON_AddObjectToObject(json, "output"), "base64");
	} else if (buffer->output == OUTPUT_REGION) {
		cJSON *output = cJSON_AddObjectToObject(json, "output");

		buffer->to.name = buffer->name;
		cJSON_AddStringToObject(output, "region", buffer->name);
		buffer->to.offset = add_integer(maker, output, "byte_offset", 0);
	}
}

static void add_buffer(const struct maker *maker, cJSON *buffers)
{
	struct buffer_spec *buffer = &maker->job->buffers[maker->job->n_buffers];

	buffer->name = arena_format(maker->arena, "b%zu", maker->job->n_buffers++);
	cJSON *json = cJSON_AddObjectToObject(buffers, buffer->name);
	add_layout(maker, json, buffer);
	buffer->size =
	        shape_product(buffer->shape, 0, buffer->shape.rank) * dtype_size(buffer->dtype);
	add_contents(maker, json, buffer);
	add_output(maker, json, buffer);
}

static void add_kernel(const struct maker *maker, cJSON *kernels)
{
	struct kernel_spec *kernel = &maker->job->kernels[maker->job->n_kernels];
	bool is_cuda = maker->job->api == API_CUDA;
	const char *code = arena_format(maker->arena, "%s\n%s", is_cuda ? "" : "#version 450",
	                                make_text(maker));

	kernel->name = arena_format(maker->arena, "k%zu", maker->job->n_kernels++);
	kernel->language = is_cuda ? LANGUAGE_CUDA : LANGUAGE_GLSL;
	kernel->code = (struct span){code, strlen(code)};
	kernel->entry = is_cuda ? kernel->name : "main";

	cJSON *json = cJSON_AddObjectToObject(kernels, kernel->name);
	cJSON_AddStringToObject(json, "source", code);
	if (below(maker, 2))
		cJSON_AddStringToObject(json, "entry", kernel->entry = "other");
	kernel->n_defines = below(maker, MAX_ITEMS);
	kernel->defines = ARENA_NEW(maker->arena, struct define, kernel->n_defines);
	cJSON *defines = cJSON_AddObjectToObject(json, "defines");
	for (size_t i = 0; i < kernel->n_defines; i++) {
		kernel->defines[i].name = arena_format(maker->arena, "D%zu", i);
		kernel->defines[i].value = add_text(maker, defines, kernel->defines[i].name);
	}
}

static void add_sampler(const struct maker *maker, cJSON *json, struct image_spec *image)
{
	static const char *const filters[N_FILTERS] = {"nearest", "linear"};
	static const char *const modes[N_ADDRESS_MODES] = {"clamp", "wrap", "mirror", "border"};

	image->sampler.filter = below(maker, N_FILTERS);
	image->sampler.address = below(maker, N_ADDRESS_MODES);
	image->states_normalized = below(maker, 2);
	image->sampler.is_normalized = image->states_normalized && below(maker, 2);
	cJSON_AddStringToObject(json, "filter", filters[image->sampler.filter]);
	cJSON_AddStringToObject(json, "address", modes[image->sampler.address]);
	if (image->states_normalized)
		cJSON_AddBoolToObject(json, "normalized", image->sampler.is_normalized);
}

static void add_axes(const struct maker *maker, cJSON *json, const char *key, uint64_t highest,
                     struct axes *axes)
{
	cJSON *list = cJSON_AddArrayToObject(json, key);

	axes->count = 1 + below(maker, MAX_MAP_RANK);
	for (size_t i = 0; i < axes->count; i++) {
		axes->values[i] = 1 + below(maker, highest);
		cJSON_AddItemToArray(list, cJSON_CreateNumber((double)axes->values[i]));
	}
}

/* Left out for 0, and else `least`, or one of the next doublings of it. */
static uint64_t add_width(const struct maker *maker, cJSON *json, const char *key, uint64_t least,
                          unsigned n_choices)
{
	uint64_t bytes = below(maker, 2) ? least << below(maker, n_choices) : 0;

	if (bytes)
		cJSON_AddNumberToObject(json, key, (double)bytes);
	return bytes;
}

static void add_map(const struct maker *maker, cJSON *json, struct tensor_map_spec *map)
{
	add_axes(maker, json, "box", 256, &map->box);
	if (below(maker, 2)) {
		add_axes(maker, json, "shape", UINT32_MAX, &map->shape);
		add_axes(maker, json, "strides", UINT32_MAX, &map->strides);
		add_axes(maker, json, "element_strides", 8, &map->element_strides);
	}
	map->swizzle = add_width(maker, json, "swizzle", 32, 3);
	map->interleave = add_width(maker, json, "interleave", 16, 2);
	map->l2_promotion = add_width(maker, json, "l2_promotion", 64, 3);
	map->fills_nan = below(maker, 2);
	map->is_tf32 = below(maker, 2);
	cJSON_AddStringToObject(json, "fill", map->fills_nan ? "nan" : "zero");
	cJSON_AddBoolToObject(json, "tf32", map->is_tf32);
}

static void add_reference(const struct maker *maker, cJSON *json, struct argument *argument)
{
	argument->buffer = below(maker, maker->job->n_buffers);
	cJSON_AddStringToObject(json, "buffer", maker->job->buffers[argument->buffer].name);
	if (argument->kind == ARGUMENT_TEXTURE || argument->kind == ARGUMENT_SURFACE)
		argument->image.channels = add_width(maker, json, "channels", 1, 3);
	else
		argument->offset = add_integer(maker, json, "offset", 0);
}

static cJSON *make_object(const struct maker *maker, struct argument *argument)
{
	static const char *const keys[] = {"texture", "surface", "sampler", "tensor_map"};
	size_t choice = below(maker, ARRAY_LENGTH(keys));
	cJSON *json = cJSON_CreateObject();
	cJSON *settings = cJSON_AddObjectToObject(json, keys[choice]);

	argument->kind = ARGUMENT_TEXTURE + choice;
	if (argument->kind != ARGUMENT_SAMPLER)
		add_reference(maker, settings, argument);
	if (argument->kind == ARGUMENT_TEXTURE || argument->kind == ARGUMENT_SAMPLER)
		add_sampler(maker, settings, &argument->image);
	if (argument->kind == ARGUMENT_TENSOR_MAP) {
		argument->map = ARENA_NEW(maker->arena, struct tensor_map_spec, 1);
		add_map(maker, settings, argument->map);
	}
	return json;
}

/* It is parsed as the list of its parts. */
static cJSON *make_complex(const struct maker *maker, enum dtype dtype, struct argument *argument)
{
	cJSON *json = cJSON_CreateObject();
	struct argument part = *argument;

	part.dtype = dtype_part(dtype);
	argument->kind = ARGUMENT_LIST;
	argument->n_items = 2;
	argument->items = ARENA_NEW(maker->arena, struct argument, 2);
	for (size_t i = 0; i < 2; i++) {
		json_set(json, i ? "im" : "re", make_number(maker, part.dtype, &part.number));
		argument->items[i] = part;
	}
	return json;
}

static cJSON *make_arguments(const struct maker *maker, unsigned depth, struct argument **arguments,
                             size_t *count);

static cJSON *make_argument(const struct maker *maker, unsigned depth, struct argument *argument)
{
	if (!below(maker, 5))
		return make_object(maker, argument);
	argument->kind = below(maker, depth < MAX_DEPTH ? ARGUMENT_STRUCT + 1 : ARGUMENT_LIST);
	if (argument->kind == ARGUMENT_NULL)
		return cJSON_CreateNull();
	if (argument->kind == ARGUMENT_LIST)
		return make_arguments(maker, depth + 1, &argument->items, &argument->n_items);

	cJSON *json = cJSON_CreateObject();
	if (argument->kind == ARGUMENT_STRUCT) {
		json_set(json, "struct",
		         make_arguments(maker, depth + 1, &argument->items, &argument->n_items));
	} else if (argument->kind == ARGUMENT_NUMBER) {
		enum dtype dtype = below(maker, DTYPE_COUNT);

		argument->typed = true;
		argument->dtype = dtype;
		json_set(json, dtype_names[dtype],
		         dtype_class(dtype) == DTYPE_CLASS_COMPLEX
		                 ? make_complex(maker, dtype, argument)
		                 : make_number(maker, dtype, &argument->number));
	} else {
		add_reference(maker, json, argument);
	}
	return json;
}

static cJSON *make_arguments(const struct maker *maker, unsigned depth, struct argument **arguments,
                             size_t *count)
{
	cJSON *list = cJSON_CreateArray();

	*count = below(maker, MAX_ITEMS);
	*arguments = ARENA_NEW(maker->arena, struct argument, *count);
	for (size_t i = 0; i < *count; i++)
		cJSON_AddItemToArray(list, make_argument(maker, depth, &(*arguments)[i]));
	return list;
}

static void add_dimensions(const struct maker *maker, cJSON *step, const char *key,
                           uint64_t dimensions[3])
{
	cJSON *list = cJSON_AddArrayToObject(step, key);
	size_t count = 1 + below(maker, 3);

	for (size_t axis = 0; axis < 3; axis++)
		dimensions[axis] = axis < count ? add_integer(maker, list, NULL, 1) : 1;
}

static void add_launch(const struct maker *maker, cJSON *step, struct launch_spec *launch)
{
	launch->kernel = below(maker, maker->job->n_kernels);
	launch->extent_is_size = below(maker, 2);
	cJSON_AddStringToObject(step, "kernel", maker->job->kernels[launch->kernel].name);
	add_dimensions(maker, step, launch->extent_is_size ? "size" : "grid", launch->extent);
	if (maker->job->api == API_CUDA || below(maker, 2))
		add_dimensions(maker, step, "block", launch->block);
	if (launch->extent_is_size && below(maker, 2))
		add_dimensions(maker, step, "tile", launch->tile);
	json_set(step, "args", make_arguments(maker, 0, &launch->args, &launch->n_args));
}

/* A comparison is the one op that takes a buffer of any layout, and changes none. */
static void add_comparison(const struct maker *maker, cJSON *step, struct op_spec *op)
{
	size_t buffer = below(maker, maker->job->n_buffers);
	const char *name = maker->job->buffers[buffer].name;

	*op = (struct op_spec){OP_COMPARE, {buffer, buffer}, .atol = (double)below(maker, 99) / 8};
	cJSON_AddStringToObject(step, "op", "compare");
	cJSON_AddNumberToObject(step, "atol", op->atol);
	json_set(step, "args", cJSON_CreateStringArray((const char *[]){name, name}, 2));
}

static void add_steps(const struct maker *maker, cJSON *parent, unsigned depth,
                      struct step_list *list)
{
	cJSON *steps = cJSON_AddArrayToObject(parent, "steps");

	list->count = 1 + below(maker, MAX_ITEMS - 1);
	list->steps = ARENA_NEW(maker->arena, struct step_spec, list->count);
	for (struct step_spec *step = list->steps; step < list->steps + list->count; step++) {
		cJSON *json = cJSON_CreateObject();

		cJSON_AddItemToArray(steps, json);
		step->number = maker->job->n_steps++;
		step->kind = below(maker, STEP_OP + 1);
		if (step->kind == STEP_LOOP && depth < MAX_DEPTH) {
			step->loop.repeat = add_integer(maker, json, "repeat", 0);
			add_steps(maker, json, depth + 1, &step->loop.body);
		} else if (step->kind == STEP_OP) {
			add_comparison(maker, json, &step->op);
		} else {
			step->kind = STEP_LAUNCH;
			add_launch(maker, json, &step->launch);
		}
		if (!depth && !below(maker, 3)) {
			step->timing.runs = 1 + below(maker, 1000);
			cJSON_AddNumberToObject(cJSON_AddObjectToObject(json, "time"), "runs",
			                        step->timing.runs);
		}
	}
}

cJSON *random_job(uint64_t *state, struct arena *arena, struct job_spec *expected)
{
	struct maker maker = {state, arena, expected};
	cJSON *json = cJSON_CreateObject();
	cJSON *kernels = cJSON_AddObjectToObject(json, "kernels");
	cJSON *buffers = cJSON_AddObjectToObject(json, "buffers");

	*expected = (struct job_spec){
	        .kernels = ARENA_NEW(arena, struct kernel_spec, MAX_ITEMS),
	        .buffers = ARENA_NEW(arena, struct buffer_spec, MAX_ITEMS),
	};
	expected->api = below(&maker, API_COUNT);
	expected->label = add_text(&maker, json, "label");
	expected->guard = below(&maker, GUARD_ALL + 1);
	expected->timeout = (double)(1 + below(&maker, 9999)) / 4;
	if (expected->guard != GUARD_POINTERS)
		cJSON_AddBoolToObject(json, "guard", expected->guard == GUARD_ALL);
	cJSON_AddNumberToObject(json, "timeout", expected->timeout);
	for (size_t left = 1 + below(&maker, MAX_ITEMS); left; left--)
		add_kernel(&maker, kernels);
	for (size_t left = 1 + below(&maker, MAX_ITEMS); left; left--)
		add_buffer(&maker, buffers);
	add_steps(&maker, json, 0, &expected->steps);
	return json;
}
