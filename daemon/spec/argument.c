#include <strings.h>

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

/* Marks every number in a list too, and checks that the type can hold it. */
static bool give_type(const struct reader *in, const cJSON *json, enum dtype dtype,
                      struct argument *argument)
{
	uint64_t element;

	if (argument->typed ||
	    (argument->kind != ARGUMENT_NUMBER && argument->kind != ARGUMENT_LIST))
		return reader_fail(in, json, "expected a number or a list of numbers");
	argument->typed = true;
	argument->dtype = dtype;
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
        {"struct", parse_struct},
        {"tensor_map", parse_tensor_map},
        {"texture", parse_texture},
        {"surface", parse_surface},
};

static bool parse_object(const struct parser *parser, const cJSON *json, struct argument *argument)
{
	const struct reader *in = &parser->in;
	const cJSON *member = json->child;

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
	for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
		if (!strcasecmp(member->string, dtype_names[dtype]))
			return parse_argument(parser, member, argument) &&
			       give_type(in, member, dtype, argument);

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
