#include "daemon/spec/parser.h"

#define MAX_OFFSET (((uint64_t)1 << 62) - 1)

/* `like` may name a later buffer, so buffers are parsed on demand. */
struct buffer_draft {
	const cJSON *json;
	enum { DRAFT_NEW, DRAFT_PARSING, DRAFT_DONE } state;
	const cJSON *fields[N_BUFFER_KEYS];
	struct buffer_spec *buffer;
};

static bool parse_buffer(const struct parser *parser, struct buffer_draft *drafts, size_t index);

static bool parse_like(const struct parser *parser, struct buffer_draft *drafts,
                       struct buffer_draft *draft)
{
	const cJSON *json = draft->fields[KEY_LIKE];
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
	draft->buffer->like = drafts[model].buffer;
	return true;
}

static bool parse_shape(const struct parser *parser, const cJSON *json, struct shape *shape)
{
	const cJSON *side;

	if (!read_rank(&parser->in, json, shape, &side))
		return false;
	for (size_t i = 0; i < shape->rank; i++, side = side->next)
		if (!parse_size(parser, side, 0, UINT64_MAX, &shape->sides[i]))
			return false;
	return true;
}

/* Whether the buffer gets its shape as soon as a run has brought its data. */
static bool has_data_var(const struct buffer_spec *buffer)
{
	return buffer && (buffer->source == SOURCE_VAR || has_data_var(buffer->like));
}

static bool parse_layout(const struct parser *parser, struct buffer_draft *draft)
{
	const struct reader *in = &parser->in;
	const cJSON *const *fields = draft->fields;
	struct buffer_spec *buffer = draft->buffer;

	buffer->has_dtype = fields[KEY_DTYPE];
	buffer->has_shape = fields[KEY_SHAPE];
	if (!read_dtype(in, fields[KEY_DTYPE], &buffer->dtype) ||
	    (fields[KEY_SHAPE] && !parse_shape(parser, fields[KEY_SHAPE], &buffer->shape)))
		return false;
	buffer_follow_like(buffer);
	if (buffer->like && !(buffer->has_dtype && buffer->has_shape) &&
	    (fields[KEY_DATA] || fields[KEY_BASE64]) &&
	    !(buffer->has_dtype && is_var(fields[KEY_DATA]) && has_data_var(buffer->like)))
		return reader_fail(in, fields[KEY_LIKE],
		                   "\"%s\" gets its layout only later; a buffer with data needs "
		                   "its own `dtype` and `shape`",
		                   buffer->like->name);
	if (!buffer->has_dtype && (fields[KEY_DATA] || fields[KEY_BASE64]))
		return reader_fail(in, draft->json, "a buffer with data needs `dtype`");
	return true;
}

static bool parse_inline(const struct parser *parser, struct buffer_draft *draft, const cJSON *json)
{
	const struct reader *in = &parser->in;
	struct buffer_spec *buffer = draft->buffer;
	struct shape shape;
	struct span elements;

	if (draft->fields[KEY_DATA] && is_var(json)) {
		buffer->source = SOURCE_VAR;
		return parse_data_var(parser, json, buffer->dtype, &buffer->var);
	}
	if (buffer->has_shape && shape_has_var(parser, buffer->shape))
		return reader_fail(in, json, "the shape has a var, so the data must be a var too");
	if (!(draft->fields[KEY_DATA] ? parse_elements : parse_base64_elements)(
	            in, json, buffer->dtype, &shape, &elements))
		return false;
	buffer->source = SOURCE_INLINE;
	buffer->data = elements.data;
	return buffer_adopt_data(buffer, shape, elements.size, in->err) || reader_locate(in, json);
}

static bool parse_fill(const struct parser *parser, struct buffer_draft *draft, const cJSON *json)
{
	struct buffer_spec *buffer = draft->buffer;
	const cJSON *parts[2];

	if (cJSON_IsArray(json))
		return reader_fail(&parser->in, json,
		                   "`fill` takes one value; use `data` for a list%s",
		                   dtype_class(buffer->dtype) == DTYPE_CLASS_COMPLEX
		                           ? ", and {\"re\": 1, \"im\": 2} for a complex number"
		                           : "");
	buffer->source = SOURCE_FILL;
	if (!is_complex(json))
		return parse_number(parser, json, &buffer->fill, &buffer->var);

	struct imaginary_part *imaginary = ARENA_NEW(parser->in.arena, struct imaginary_part, 1);
	buffer->imaginary = imaginary;
	return read_complex(&parser->in, json, parts) &&
	       parse_number(parser, parts[0], &buffer->fill, &buffer->var) &&
	       parse_number(parser, parts[1], &imaginary->number, &imaginary->var);
}

static bool parse_random(const struct parser *parser, struct buffer_draft *draft, const cJSON *json)
{
	const struct reader *in = &parser->in;
	enum { SEED, LOW, HIGH, MEAN, STD, N_RANDOM_KEYS };
	static const char *const random_keys[N_RANDOM_KEYS] = {"seed", "low", "high", "mean",
	                                                       "std"};
	struct random_spec *random = &draft->buffer->random;
	const cJSON *fields[N_RANDOM_KEYS];

	draft->buffer->source = SOURCE_RANDOM;
	if (!read_fields(in, json, random_keys, N_RANDOM_KEYS, fields) ||
	    !read_integer(in, fields[SEED], 0, UINT64_MAX, &random->seed))
		return false;
	if (!fields[SEED])
		return reader_fail(in, json,
		                   "`random` needs a `seed`; buffers with the same one are alike");
	random->is_normal = fields[MEAN] || fields[STD];
	if (random->is_normal && (fields[LOW] || fields[HIGH]))
		return reader_fail(in, json, "give `low` and `high`, or `mean` and `std`");
	for (size_t i = 0; i < 2; i++) {
		const cJSON *value = fields[(random->is_normal ? MEAN : LOW) + i];

		random->is_given[i] = value;
		if (!read_number(in, value, &random->values[i]))
			return false;
	}
	return true;
}

static bool parse_stamp(const struct reader *in, const cJSON *json, struct stamp *stamp)
{
	enum { SIZE, MTIME, CTIME, LINKS, N_STAMP_KEYS };
	static const char *const stamp_keys[N_STAMP_KEYS] = {"size", "mtime_ns", "ctime_ns",
	                                                     "links"};
	uint64_t *const values[N_STAMP_KEYS] = {&stamp->size, &stamp->mtime_ns, &stamp->ctime_ns,
	                                        &stamp->links};
	const cJSON *fields[N_STAMP_KEYS];

	if (!json || cJSON_IsFalse(json))
		return true;
	if (!read_fields(in, json, stamp_keys, N_STAMP_KEYS, fields))
		return false;
	for (size_t i = 0; i < N_STAMP_KEYS; i++) {
		if (!fields[i])
			return reader_fail(in, json, "a stamp needs `%s`", stamp_keys[i]);
		if (!read_integer(in, fields[i], i == CTIME, UINT64_MAX, values[i]))
			return false;
	}
	return true;
}

static bool parse_region(const struct parser *parser, struct buffer_draft *draft, const cJSON *json)
{
	const struct reader *in = &parser->in;
	struct named_data *from = &draft->buffer->from;

	draft->buffer->source = SOURCE_REGION;
	draft->buffer->is_stamp_given = draft->fields[KEY_STAMP];
	return read_data_name(in, json, &from->name) &&
	       parse_stamp(in, draft->fields[KEY_STAMP], &draft->buffer->stamp) &&
	       parse_size(parser, draft->fields[KEY_BYTE_OFFSET], 0, MAX_OFFSET, &from->offset);
}

static bool parse_from(const struct parser *parser, struct buffer_draft *draft, const cJSON *json)
{
	const cJSON *offset = draft->fields[KEY_BYTE_OFFSET];
	struct named_data *from = &draft->buffer->from;

	draft->buffer->source = offset ? SOURCE_VIEW : SOURCE_KEPT;
	return read_data_name(&parser->in, json, &from->name) &&
	       parse_size(parser, offset, 0, MAX_OFFSET, &from->offset);
}

static bool parse_contents(const struct parser *parser, struct buffer_draft *draft)
{
	const struct reader *in = &parser->in;
	static bool (*const parsers[N_BUFFER_KEYS])(const struct parser *, struct buffer_draft *,
	                                            const cJSON *) = {
	        [KEY_DATA] = parse_inline,   [KEY_BASE64] = parse_inline, [KEY_FILL] = parse_fill,
	        [KEY_RANDOM] = parse_random, [KEY_REGION] = parse_region, [KEY_FROM] = parse_from,
	};
	const cJSON *source;

	if (draft->fields[KEY_BYTE_OFFSET] && !draft->fields[KEY_REGION] &&
	    !draft->fields[KEY_FROM])
		return reader_fail(in, draft->fields[KEY_BYTE_OFFSET],
		                   "`byte_offset` goes with `region` or `from`");
	if (draft->fields[KEY_STAMP] && !draft->fields[KEY_REGION])
		return reader_fail(in, draft->fields[KEY_STAMP], "`stamp` goes with `region`");
	if (draft->fields[KEY_CHANNELS])
		return reader_fail(in, draft->fields[KEY_CHANNELS],
		                   "`channels` goes with an image's `file`");
	if (!read_one_of(in, draft->fields + KEY_DATA, N_BUFFER_KEYS - KEY_DATA, &source))
		return false;
	for (size_t key = KEY_DATA; key < N_BUFFER_KEYS; key++)
		if (draft->fields[key])
			return parsers[key](parser, draft, source);
	return true;
}

static bool parse_output(const struct parser *parser, const cJSON *json, struct buffer_spec *buffer)
{
	const struct reader *in = &parser->in;
	const cJSON *fields[N_OUTPUT_KEYS];
	const cJSON *form;
	bool in_base64 = false;

	if (!json || cJSON_IsBool(json)) {
		buffer->output = cJSON_IsTrue(json) ? OUTPUT_DATA : OUTPUT_NONE;
		return true;
	}
	if (cJSON_IsString(json))
		return reader_fail(in, json,
		                   "a path works only in job files; on the socket, use a region");
	if (!cJSON_IsObject(json))
		return reader_fail(in, json,
		                   "expected true, a path, {\"base64\": true}, {\"region\": name} "
		                   "or {\"kept\": name}");
	if (!read_fields(in, json, output_keys, N_OUTPUT_KEYS, fields) ||
	    !read_one_of(in, fields, KEY_TO_BYTE_OFFSET, &form) ||
	    !read_bool(in, fields[KEY_TO_BASE64], &in_base64))
		return false;

	const cJSON *name = fields[KEY_TO_REGION] ?: fields[KEY_TO_KEPT];
	if (!name && fields[KEY_TO_BYTE_OFFSET])
		return reader_fail(in, json, "`byte_offset` goes with `region` or `kept`");
	if (!fields[KEY_TO_REGION] && fields[KEY_TO_GROW])
		return reader_fail(in, json, "`grow` goes with `region`");
	if (!fields[KEY_TO_REGION] && fields[KEY_TO_EAGER])
		return reader_fail(in, json, "`eager` goes with `region`");
	buffer->output = fields[KEY_TO_REGION] ? OUTPUT_REGION
	                 : fields[KEY_TO_KEPT] ? OUTPUT_KEPT
	                 : in_base64           ? OUTPUT_BASE64
	                                       : OUTPUT_DATA;
	return read_data_name(in, name, &buffer->to.name) &&
	       parse_size(parser, fields[KEY_TO_BYTE_OFFSET], 0, MAX_OFFSET, &buffer->to.offset) &&
	       read_bool(in, fields[KEY_TO_GROW], &buffer->may_grow) &&
	       read_bool(in, fields[KEY_TO_EAGER], &buffer->is_eager);
}

static bool parse_buffer(const struct parser *parser, struct buffer_draft *drafts, size_t index)
{
	const struct reader *in = &parser->in;
	struct buffer_draft *draft = &drafts[index];

	if (draft->state == DRAFT_DONE)
		return true;
	draft->state = DRAFT_PARSING;
	bool ok = read_fields(in, draft->json, buffer_keys, N_BUFFER_KEYS, draft->fields) &&
	          refuse_client_key(in, draft->fields[KEY_FILE], "attach it as a region") &&
	          parse_like(parser, drafts, draft) && parse_layout(parser, draft) &&
	          parse_contents(parser, draft) &&
	          read_data_name(in, draft->fields[KEY_KEEP], &draft->buffer->keep.name) &&
	          read_bool(in, draft->fields[KEY_READONLY], &draft->buffer->is_readonly) &&
	          read_bool(in, draft->fields[KEY_IN_PLACE], &draft->buffer->wants_in_place) &&
	          parse_output(parser, draft->fields[KEY_OUTPUT], draft->buffer);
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

	struct buffer_draft *drafts =
	        ARENA_NEW(in->arena, struct buffer_draft, parser->buffers.count);
	job->buffers = ARENA_NEW(in->arena, struct buffer_spec,
	                         parser->buffers.count + views_count_implied(json));
	cJSON_ArrayForEach (member, json) {
		struct buffer_spec *buffer = &job->buffers[job->n_buffers];

		buffer->name = arena_string(in->arena, member->string);
		drafts[job->n_buffers++] = (struct buffer_draft){.json = member, .buffer = buffer};
	}
	for (size_t i = 0; i < job->n_buffers; i++)
		if (!parse_buffer(parser, drafts, i))
			return false;
	views_add_implied(job);
	return true;
}
