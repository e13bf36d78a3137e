#include <inttypes.h>

#include "protocol/base64.h"
#include "protocol/job/parser.h"

enum { DTYPE, SHAPE, LIKE, OUTPUT, DATA, BASE64, FILL, N_KEYS, FIRST_SOURCE = DATA };
static const char *const keys[N_KEYS] = {"dtype", "shape",  "like", "output",
                                         "data",  "base64", "fill"};

/* `like` may name a later buffer, so buffers are parsed on demand. */
struct draft {
	const cJSON *json;
	enum { DRAFT_NEW, DRAFT_PARSING, DRAFT_DONE } state;
	const cJSON *fields[N_KEYS];
	struct buffer_spec *buffer;
	bool has_shape;
};

static bool parse_buffer(const struct parser *parser, struct draft *drafts, size_t index);

static bool parse_like(const struct parser *parser, struct draft *drafts, struct draft *draft)
{
	const cJSON *json = draft->fields[LIKE];
	size_t model;

	if (!json)
		return true;
	if (!read_reference(&parser->in, json, &parser->buffers, &model))
		return false;
	if (drafts[model].state == DRAFT_PARSING)
		return reader_fail(&parser->in, json,
		                   "`like` leads in a circle back to this buffer");
	if (!parse_buffer(parser, drafts, model))
		return false;
	draft->buffer->dtype = drafts[model].buffer->dtype;
	draft->buffer->shape = drafts[model].buffer->shape;
	draft->has_shape = true;
	return true;
}

static bool parse_layout(const struct reader *in, struct draft *draft)
{
	const cJSON *const *fields = draft->fields;
	struct buffer_spec *buffer = draft->buffer;

	if (!fields[DTYPE] && !fields[LIKE])
		return reader_fail(in, draft->json,
		                   "a buffer needs `dtype`, or `like` to copy one");
	draft->has_shape |= fields[SHAPE] != NULL;
	return read_choice(in, fields[DTYPE], dtype_names, DTYPE_COUNT, &buffer->dtype) &&
	       (!fields[SHAPE] || parse_shape(in, fields[SHAPE], &buffer->shape));
}

/* Flat contents fit any shape of their size, and nested ones only their own. */
static bool adopt_contents(const struct reader *in, struct draft *draft, const cJSON *json,
                           struct shape shape, struct span elements)
{
	struct buffer_spec *buffer = draft->buffer;
	uint64_t size;

	buffer->source = SOURCE_INLINE;
	buffer->data = elements.data;
	if (!draft->has_shape) {
		buffer->shape = shape;
		draft->has_shape = true;
	} else if (shape.rank > 1 && !shape_equal(shape, buffer->shape)) {
		return reader_fail(in, json, "the data has the shape %s, but the buffer has %s",
		                   shape_text(shape).text, shape_text(buffer->shape).text);
	} else if (shape_size(buffer->shape, buffer->dtype, &size) && size != elements.size) {
		return reader_fail(
		        in, json, "the data has %zu elements, but the shape %s has %" PRIu64,
		        elements.size / dtype_size(buffer->dtype), shape_text(buffer->shape).text,
		        size / dtype_size(buffer->dtype));
	}
	return true;
}

static bool parse_data(const struct reader *in, struct draft *draft, const cJSON *json)
{
	struct shape shape;
	struct span elements;

	return parse_elements(in, json, draft->buffer->dtype, &shape, &elements) &&
	       adopt_contents(in, draft, json, shape, elements);
}

static bool parse_base64(const struct reader *in, struct draft *draft, const cJSON *json)
{
	enum dtype dtype = draft->buffer->dtype;
	struct span elements;

	if (!cJSON_IsString(json) || !base64_decode(json->valuestring, in->arena, &elements))
		return reader_fail(in, json, "expected a string of valid base64");
	if (elements.size % dtype_size(dtype))
		return reader_fail(in, json, "%zu bytes are not a whole number of %s elements",
		                   elements.size, dtype_names[dtype]);

	struct shape flat = {ARENA_NEW(in->arena, uint64_t, 1), 1};
	flat.sides[0] = elements.size / dtype_size(dtype);
	return adopt_contents(in, draft, json, flat, elements);
}

static bool parse_fill(const struct reader *in, struct draft *draft, const cJSON *json)
{
	struct shape shape;
	struct span element;

	if (cJSON_IsArray(json))
		return reader_fail(in, json, "`fill` takes one value; use `data` for a list");
	if (!parse_elements(in, json, draft->buffer->dtype, &shape, &element))
		return false;
	draft->buffer->source = SOURCE_FILL;
	draft->buffer->data = element.data;
	return true;
}

static bool parse_contents(const struct reader *in, struct draft *draft)
{
	static bool (*const parsers[N_KEYS])(const struct reader *, struct draft *,
	                                     const cJSON *) = {
	        [DATA] = parse_data,
	        [BASE64] = parse_base64,
	        [FILL] = parse_fill,
	};
	const cJSON *source;

	if (!read_one_of(in, draft->fields + FIRST_SOURCE, N_KEYS - FIRST_SOURCE, &source))
		return false;
	for (size_t key = FIRST_SOURCE; key < N_KEYS; key++)
		if (draft->fields[key])
			return parsers[key](in, draft, source);
	return true;
}

static bool parse_output(const struct reader *in, const cJSON *json, struct buffer_spec *buffer)
{
	static const char *const output_keys[] = {"base64"};
	const cJSON *base64;
	bool in_base64 = false;

	if (!json || cJSON_IsFalse(json))
		return true;
	if (cJSON_IsTrue(json)) {
		buffer->output = OUTPUT_DATA;
		return true;
	}
	if (!cJSON_IsObject(json))
		return reader_fail(in, json, "expected true or {\"base64\": true}");
	if (!read_fields(in, json, output_keys, 1, &base64) || !read_bool(in, base64, &in_base64))
		return false;
	buffer->output = in_base64 ? OUTPUT_BASE64 : OUTPUT_DATA;
	return true;
}

static bool measure(const struct reader *in, const struct draft *draft)
{
	struct buffer_spec *buffer = draft->buffer;

	if (!draft->has_shape)
		return reader_fail(in, draft->json, "a buffer needs `shape`, `like` or `data`");
	if (!shape_size(buffer->shape, buffer->dtype, &buffer->size))
		return reader_fail(in, draft->fields[SHAPE] ? draft->fields[SHAPE] : draft->json,
		                   "the size of the shape %s overflows",
		                   shape_text(buffer->shape).text);
	return true;
}

static bool parse_buffer(const struct parser *parser, struct draft *drafts, size_t index)
{
	const struct reader *in = &parser->in;
	struct draft *draft = &drafts[index];

	if (draft->state == DRAFT_DONE)
		return true;
	draft->state = DRAFT_PARSING;
	bool ok = read_fields(in, draft->json, keys, N_KEYS, draft->fields) &&
	          parse_like(parser, drafts, draft) && parse_layout(in, draft) &&
	          parse_contents(in, draft) && measure(in, draft) &&
	          parse_output(in, draft->fields[OUTPUT], draft->buffer);
	draft->state = DRAFT_DONE;
	return ok;
}

bool parse_buffers(struct parser *parser, const cJSON *json)
{
	const struct reader *in = &parser->in;
	struct job_spec *job = parser->job;
	const cJSON *member;

	if (!check_count(in, json, cJSON_GetArraySize(json), parser->limits->buffers, "buffers") ||
	    !read_names(in, json, "buffer", &parser->buffers))
		return false;

	struct draft *drafts = ARENA_NEW(in->arena, struct draft, parser->buffers.count);
	job->buffers = ARENA_NEW(in->arena, struct buffer_spec, parser->buffers.count);
	cJSON_ArrayForEach (member, json) {
		struct buffer_spec *buffer = &job->buffers[job->n_buffers];

		buffer->name = arena_string(in->arena, member->string);
		drafts[job->n_buffers++] = (struct draft){.json = member, .buffer = buffer};
	}
	for (size_t i = 0; i < job->n_buffers; i++)
		if (!parse_buffer(parser, drafts, i))
			return false;
	return true;
}
