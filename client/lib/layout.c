#include "client/lib/layout.h"

#include "protocol/dtype_reader.h"
#include "protocol/op.h"
#include "protocol/reader.h"

enum { MAX_VISITS = 1024 };

static bool find_name(const cJSON *value, const char *const *names, size_t count, unsigned *index)
{
	struct error ignored;

	return value && read_choice(&(struct reader){.err = &ignored}, value, names, count, index);
}

static bool find_side(const struct layout_finder *finder, const cJSON *value, uint64_t *side)
{
	const struct job_arg *argument = arguments_find(finder->arguments, value);
	struct error ignored;

	if (!argument)
		return read_integer(&(struct reader){.err = &ignored}, value, 0, UINT64_MAX, side);
	if (!argument_is_number(argument))
		return false;

	struct number number = argument_number(argument);
	*side = number.magnitude;
	return number_is_within(&number, 0, UINT64_MAX, &ignored);
}

static bool find_shape(const struct layout_finder *finder, const cJSON *value, struct shape *shape)
{
	const cJSON *side = cJSON_IsArray(value) ? value->child : value;

	shape->rank = cJSON_IsArray(value) ? cJSON_GetArraySize(value) : 1;
	if (shape->rank > MAX_RANK)
		return false;
	shape->sides = ARENA_NEW(finder->arena, uint64_t, shape->rank);
	for (size_t i = 0; i < shape->rank; i++, side = side->next)
		if (!find_side(finder, side, &shape->sides[i]))
			return false;
	return true;
}

static void fill_in(struct known_layout *layout, struct known_layout more)
{
	if (!layout->has_dtype)
		layout->dtype = more.dtype;
	if (!layout->has_shape)
		layout->shape = more.shape;
	layout->has_dtype |= more.has_dtype;
	layout->has_shape |= more.has_shape;
}

static struct known_layout layout_of(struct layout_finder *finder, const cJSON *name)
{
	const char *text = cJSON_GetStringValue(name);
	const cJSON *buffer = text ? json_get(json_get(finder->job, "buffers"), text) : NULL;
	struct known_layout layout = {0};

	if (buffer && ++finder->n_visits < MAX_VISITS) {
		layout = layout_stated(finder, buffer);
		layout_infer(finder, buffer, &layout);
	}
	return layout;
}

struct known_layout layout_stated(struct layout_finder *finder, const cJSON *buffer)
{
	const cJSON *dtype = json_get(buffer, "dtype");
	const cJSON *shape = json_get(buffer, "shape");
	const cJSON *like = dtype && shape ? NULL : json_get(buffer, "like");
	struct known_layout layout = {0};

	layout.has_dtype = cJSON_IsString(dtype) && dtype_find(dtype->valuestring, &layout.dtype);
	layout.has_shape = shape && find_shape(finder, shape, &layout.shape);
	if (like)
		fill_in(&layout, layout_of(finder, like));
	return layout;
}

static struct known_layout layout_of_list(const struct layout_finder *finder, const cJSON *list)
{
	struct shape shape = {ARENA_NEW(finder->arena, uint64_t, MAX_RANK), 0};

	for (; cJSON_IsArray(list) && shape.rank < MAX_RANK; list = list->child)
		shape.sides[shape.rank++] = cJSON_GetArraySize(list);
	return (struct known_layout){.has_shape = true, .shape = shape};
}

static struct known_layout layout_of_op(struct layout_finder *finder, const cJSON *step)
{
	const cJSON *axis = json_get(step, "axis");
	const cJSON *names = json_get(step, "args");
	struct op_spec op = {.has_axis = cJSON_IsNumber(axis),
	                     .axis = axis ? axis->valueint : 0,
	                     .keepdims = cJSON_IsTrue(json_get(step, "keepdims")),
	                     .color = COLOR_RAW};
	struct layout args[ARRAY_LENGTH(op.args)];
	struct layout out;
	struct error ignored;

	if (!find_name(json_get(step, "op"), op_names, N_OPS, &op.op) || (axis && !op.has_axis) ||
	    op_family(op.op) == FAMILY_COMPARE)
		return (struct known_layout){0};
	for (size_t i = 0; i < op_arity(op.op); i++) {
		struct known_layout arg = layout_of(finder, cJSON_GetArrayItem(names, (int)i));
		uint64_t size;

		if (!arg.has_dtype || !arg.has_shape || !shape_size(arg.shape, arg.dtype, &size))
			return (struct known_layout){0};
		args[i] = (struct layout){arg.dtype, arg.shape};
	}

	bool ok = op_infer(&op, args, finder->arena, &out, &ignored);
	return (struct known_layout){ok, ok, out.dtype, out.shape};
}

/* The first op that writes a buffer gives it its layout. */
static const cJSON *find_writer(const cJSON *steps, const char *buffer)
{
	const cJSON *step;

	cJSON_ArrayForEach (step, steps) {
		const cJSON *writer = !strcmp(json_text(step, "out"), buffer)
		                              ? step
		                              : find_writer(json_get(step, "steps"), buffer);

		if (writer)
			return writer;
	}
	return NULL;
}

void layout_infer(struct layout_finder *finder, const cJSON *buffer, struct known_layout *layout)
{
	if (layout->has_dtype && layout->has_shape)
		return;

	const cJSON *data = json_get(buffer, "data");
	const struct view *view =
	        arguments_find_view(finder->arguments, data)
	                ?: arguments_find_view(finder->arguments, json_get(buffer, "output"));
	if (view)
		fill_in(layout, (struct known_layout){true, true, (enum dtype)view->array.dtype,
		                                      view_shape(view)});
	else if (json_get(buffer, "like") || json_get(buffer, "from") || json_get(buffer, "base64"))
		return;
	else if (cJSON_IsArray(data))
		fill_in(layout, layout_of_list(finder, data));
	else if (!data)
		fill_in(layout, layout_of_op(finder, find_writer(json_get(finder->job, "steps"),
		                                                 buffer->string)));
}

bool layout_adopt(struct known_layout *layout, enum dtype dtype, struct shape shape,
                  struct error *err)
{
	if (layout->has_dtype && layout->dtype != dtype)
		return error_set(err, ERR_INVALID, "it holds %s, but the buffer is declared as %s",
		                 dtype_names[dtype], dtype_names[layout->dtype]);
	if (layout->has_shape && !shape_regroups(shape, layout->shape, dtype))
		return error_set(err, ERR_INVALID,
		                 "its data has the shape %s, but the buffer is declared with %s",
		                 shape_text(shape).text, shape_text(layout->shape).text);
	fill_in(layout, (struct known_layout){true, true, dtype, shape});
	return true;
}
