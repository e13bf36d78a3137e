#include "base/suggest.h"
#include "daemon/spec/parser.h"

static bool parse_argument(const struct parser *parser, const cJSON *json,
                           struct argument *argument);

bool parse_arguments(const struct parser *parser, const cJSON *json, struct argument **arguments,
                     size_t *count)
{
	const cJSON *item;

	if (json && !cJSON_IsArray(json))
		return reader_fail(&parser->in, json, "expected a list");
	*arguments = ARENA_NEW(parser->in.arena, struct argument, cJSON_GetArraySize(json));
	*count = 0;
	cJSON_ArrayForEach (item, json)
		if (!parse_argument(parser, item, &(*arguments)[(*count)++]))
			return false;
	return true;
}

/* A complex number is the list of its parts, which suits a float2 and a struct of two floats. */
static void make_complex(struct arena *arena, struct argument real, struct argument *argument)
{
	*argument = (struct argument){ARGUMENT_LIST, .is_complex = true,
	                              .items = ARENA_NEW(arena, struct argument, 2), .n_items = 2};
	argument->items[0] = real;
	argument->items[1] = (struct argument){.kind = ARGUMENT_NUMBER};
}

static bool parse_complex(const struct parser *parser, const cJSON *json, struct argument *argument)
{
	const cJSON *parts[2];
	bool ok = read_complex(&parser->in, json, parts);

	make_complex(parser->in.arena, (struct argument){.kind = ARGUMENT_NUMBER}, argument);
	for (size_t i = 0; ok && i < 2; i++)
		ok = parse_number(parser, parts[i], &argument->items[i].number,
		                  &argument->items[i].var);
	return ok;
}

/* Marks every number in a list too, and checks that the type can hold it. */
static bool give_type(const struct reader *in, const cJSON *json, enum dtype dtype,
                      struct argument *argument)
{
	uint64_t element;

	if (argument->typed ||
	    (argument->kind != ARGUMENT_NUMBER && argument->kind != ARGUMENT_LIST))
		return reader_fail(in, json, "expected a number or a list of numbers");
	if (argument->is_complex && !dtype_takes_complex(dtype, in->err))
		return reader_locate(in, json);
	if (argument->kind == ARGUMENT_NUMBER && dtype_class(dtype) == DTYPE_CLASS_COMPLEX)
		make_complex(in->arena, *argument, argument);
	argument->typed = true;
	argument->dtype = dtype_part(dtype);
	if (argument->is_complex)
		return give_type(in, json, argument->dtype, &argument->items[0]) &&
		       give_type(in, json, argument->dtype, &argument->items[1]);
	if (argument->kind == ARGUMENT_NUMBER)
		return number_store(&argument->number, dtype, &element, in->err) ||
		       reader_locate(in, json);

	const cJSON *item = json->child;
	for (size_t i = 0; i < argument->n_items; i++, item = item->next)
		if (!give_type(in, item, dtype, &argument->items[i]))
			return false;
	return true;
}

static bool parse_offset_buffer(const struct parser *parser, const cJSON *json,
                                struct argument *argument)
{
	enum { BUFFER, OFFSET, N_KEYS };
	static const char *const keys[N_KEYS] = {"buffer", "offset"};
	const cJSON *fields[N_KEYS];

	argument->kind = ARGUMENT_BUFFER;
	return read_fields(&parser->in, json, keys, N_KEYS, fields) &&
	       read_reference(&parser->in, fields[BUFFER], &parser->buffers, &argument->buffer) &&
	       parse_size(parser, fields[OFFSET], 0, UINT64_MAX, &argument->offset);
}

static bool parse_struct(const struct parser *parser, const cJSON *json, struct argument *argument)
{
	argument->kind = ARGUMENT_STRUCT;
	return parse_arguments(parser, json, &argument->items, &argument->n_items);
}

static const struct {
	const char *key;
	typeof(parse_argument) *parse;
} forms[] = {
        {"struct", parse_struct},   {"tensor_map", parse_tensor_map}, {"texture", parse_texture},
        {"surface", parse_surface}, {"sampler", parse_sampler},
};

static bool parse_object(const struct parser *parser, const cJSON *json, struct argument *argument)
{
	const struct reader *in = &parser->in;
	const cJSON *member = json->child;
	enum dtype dtype;

	if (is_complex(json))
		return parse_complex(parser, json, argument);
	if (json_get(json, "buffer"))
		return parse_offset_buffer(parser, json, argument);
	if (!member || member->next)
		return reader_fail(
		        in, json,
		        "expected {\"buffer\": name, \"offset\": n}, {\"struct\": "
		        "[...]}, {\"var\": name}, {\"tensor_map\": {...}}, {\"texture\": {...}} "
		        "or one typed value such as {\"int32\": 7}");
	for (size_t i = 0; i < ARRAY_LENGTH(forms); i++)
		if (!strcmp(member->string, forms[i].key))
			return forms[i].parse(parser, member, argument);
	if (dtype_find(member->string, &dtype))
		return parse_argument(parser, member, argument) &&
		       give_type(in, member, dtype, argument);
	if (!dtype_is_unambiguous(member->string, in->err))
		return reader_locate(in, member);

	struct suggestion suggestion = {.typed = member->string};
	suggestion_consider(&suggestion, "buffer");
	for (size_t i = 0; i < ARRAY_LENGTH(forms); i++)
		suggestion_consider(&suggestion, forms[i].key);
	suggestion_consider(&suggestion, "var");
	suggestion_consider(&suggestion, suggest_nearest(member->string, dtype_names, DTYPE_COUNT));
	return reader_fail(in, member, "unknown key \"%.64s\"; did you mean \"%s\"?",
	                   member->string, suggestion.best);
}

static bool names_a_buffer(const cJSON *json)
{
	const char *text = cJSON_GetStringValue(json);

	return text && is_identifier(text) && strcmp(text, "NaN") != 0 &&
	       strcmp(text, "Infinity") != 0;
}

static bool parse_argument(const struct parser *parser, const cJSON *json,
                           struct argument *argument)
{
	if (names_a_buffer(json)) {
		argument->kind = ARGUMENT_BUFFER;
		return read_reference(&parser->in, json, &parser->buffers, &argument->buffer);
	}
	if (cJSON_IsArray(json)) {
		argument->kind = ARGUMENT_LIST;
		return parse_arguments(parser, json, &argument->items, &argument->n_items);
	}
	if (cJSON_IsObject(json) && !is_var(json))
		return parse_object(parser, json, argument);
	if (cJSON_IsNull(json)) {
		argument->kind = ARGUMENT_NULL;
		return true;
	}
	argument->kind = ARGUMENT_NUMBER;
	return parse_number(parser, json, &argument->number, &argument->var);
}
