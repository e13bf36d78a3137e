#include "daemon/spec/values.h"

#include <inttypes.h>

#include "base/suggest.h"
#include "daemon/spec/parser.h"

/* Values on their way in. */
struct intake {
	const struct reader *in;
	const struct job_spec *job;
	struct values *values;
	const void **data; /* for each var, until it is joined with the others' */
};

static struct intake begin(const struct reader *in, const struct job_spec *job,
                           struct values *values)
{
	*values = (struct values){.list = ARENA_NEW(in->arena, struct value, job->n_vars)};
	return (struct intake){in, job, values,
	                       .data = ARENA_NEW(in->arena, const void *, job->n_vars)};
}

static bool refuse_unknown(const struct intake *intake, const char *name)
{
	struct suggestion suggestion = {.typed = name};

	if (!intake->job->n_vars)
		return error_set(intake->in->err, ERR_INVALID, "the job has no vars");
	for (size_t i = 0; i < intake->job->n_vars; i++)
		suggestion_consider(&suggestion, intake->job->vars[i].name);
	return error_set(intake->in->err, ERR_INVALID,
	                 "the job has no var \"%.64s\"; did you mean \"%s\"?", name,
	                 suggestion.best);
}

static bool find_var(const struct intake *intake, const char *name, size_t *index)
{
	const struct var *var = job_find_var(intake->job, name);

	if (!var)
		return refuse_unknown(intake, name);
	*index = var - intake->job->vars;
	if (intake->values->list[*index].is_given)
		return error_set(intake->in->err, ERR_INVALID,
		                 "the key \"%.64s\" is repeated; keep one", name);
	intake->values->list[*index].is_given = true;
	return true;
}

static bool check_size(const struct var *var, const struct number *number, struct error *err)
{
	return !var->is_size || number_is_within(number, var->lowest, var->highest, err);
}

static bool finish(const struct intake *intake)
{
	const struct job_spec *job = intake->job;
	struct value *list = intake->values->list;
	uint64_t size = 0;

	for (size_t i = 0; i < job->n_vars; i++) {
		if (!list[i].is_given) {
			error_format(intake->in->err, ERR_INVALID,
			             "the job needs a value for \"%s\"", job->vars[i].name);
			return error_locate(intake->in->err, "values");
		}
		list[i].offset = size;
		size += list[i].size;
	}

	char *data = arena_allocate(intake->in->arena, size);
	for (size_t i = 0; i < job->n_vars; i++)
		if (list[i].size)
			memcpy(data + list[i].offset, intake->data[i], list[i].size);
	intake->values->data = (struct span){data, size};
	return true;
}

static bool parse_data(const struct intake *intake, const cJSON *json, size_t index)
{
	struct value *value = &intake->values->list[index];
	enum dtype dtype = intake->job->vars[index].dtype;
	const cJSON *base64;
	struct span elements;
	bool ok = cJSON_IsObject(json) && json->child && !is_complex(json)
	                  ? read_fields(intake->in, json, (const char *[]){"base64"}, 1, &base64) &&
	                            parse_base64_elements(intake->in, base64, dtype, &value->shape,
	                                                  &elements)
	                  : parse_elements(intake->in, json, dtype, &value->shape, &elements);

	if (!ok)
		return false;
	intake->data[index] = elements.data;
	value->size = elements.size;
	return true;
}

static bool parse_value(const struct intake *intake, const cJSON *json)
{
	const struct reader *in = intake->in;
	size_t index = 0;

	if (!find_var(intake, json->string, &index))
		return reader_locate(in, json);

	const struct var *var = &intake->job->vars[index];
	struct number *number = &intake->values->list[index].number;
	if (var->is_data)
		return parse_data(intake, json, index);
	return read_number(in, json, number) &&
	       (check_size(var, number, in->err) || reader_locate(in, json));
}

bool values_parse(const struct reader *in, const cJSON *json, const struct job_spec *job,
                  struct values *values)
{
	struct intake intake = begin(in, job, values);
	const cJSON *member;

	if (json && !cJSON_IsObject(json))
		return reader_fail(in, json, "expected an object of names and their values");
	cJSON_ArrayForEach (member, json)
		if (!parse_value(&intake, member))
			return false;
	return finish(&intake);
}

static bool decode_value(const struct intake *intake, const struct frame_value *given)
{
	struct error *err = intake->in->err;
	size_t index = 0;

	if (!find_var(intake, given->name, &index))
		return false;

	const struct var *var = &intake->job->vars[index];
	struct value *value = &intake->values->list[index];
	if (var->is_data != (given->kind == FRAME_DATA))
		return error_set(err, ERR_INVALID, "expected %s",
		                 var->is_data ? "data" : "a number");
	if (var->is_data) {
		intake->data[index] = given->data.data;
		value->size = given->data.size;
		return flat_shape(var->dtype, value->size, intake->in->arena, &value->shape, err);
	}

	uint64_t bits = given->integer;
	value->number = given->kind == FRAME_REAL
	                        ? number_from_double(given->real)
	                        : number_from_integer(given->integer < 0,
	                                              given->integer < 0 ? -bits : bits);
	return check_size(var, &value->number, err);
}

bool values_decode(const struct reader *in, struct wire_reader *frame, const struct job_spec *job,
                   struct values *values)
{
	struct intake intake = begin(in, job, values);

	while (!wire_finished(frame)) {
		struct frame_value given = frame_get_value(frame);

		if (frame->failed)
			return error_set(in->err, ERR_INVALID, "the frame is malformed");
		if (!decode_value(&intake, &given))
			return error_locate(in->err, "values.%.64s", given.name);
	}
	return finish(&intake);
}

void values_append_sizes(struct bytes *out, const struct job_spec *job, const struct value *values)
{
	for (size_t i = 0; i < job->n_vars; i++) {
		if (job->vars[i].is_size)
			wire_put_number(out, values[i].number.magnitude);
		if (job->vars[i].is_data)
			shape_append(out, values[i].shape);
	}
}
