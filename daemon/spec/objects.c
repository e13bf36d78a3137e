/* Textures, surfaces and tensor maps among a launch's arguments. */
#include <inttypes.h>

#include "daemon/spec/parser.h"

enum { MAX_CHANNELS = 4, MAX_BOX_SIDE = 256, MAX_ELEMENT_STRIDE = 8 };

#define MAX_MAP_SIDE (UINT64_C(1) << 32)
#define MAX_MAP_STRIDE ((UINT64_C(1) << 40) - 1)

/* The first key is always `buffer`. */
static bool read_object(const struct parser *parser, const cJSON *json, const char *const *keys,
                        size_t n_keys, const cJSON **fields, struct argument *argument)
{
	const struct reader *in = &parser->in;

	return (!cJSON_IsObject(json) || read_fields(in, json, keys, n_keys, fields)) &&
	       (fields[0] || reader_fail(in, json, "expected {\"buffer\": name, ...}")) &&
	       read_reference(in, fields[0], &parser->buffers, &argument->buffer);
}

static bool read_channels(const struct reader *in, const cJSON *json, struct image_spec *image)
{
	uint64_t channels = 0;

	if (!read_integer(in, json, 1, MAX_CHANNELS, &channels))
		return false;
	image->channels = channels;
	return channels != 3 || reader_fail(in, json, "expected 1, 2 or 4");
}

/* Takes `filter`, `address` and `normalized`, in this order. */
static bool read_sampler(const struct reader *in, const cJSON *const *fields,
                         struct image_spec *image)
{
	enum { FILTER, ADDRESS, NORMALIZED };
	static const char *const filters[N_FILTERS] = {"nearest", "linear"};
	static const char *const modes[N_ADDRESS_MODES] = {"clamp", "wrap", "mirror", "border"};
	unsigned filter = FILTER_NEAREST;
	unsigned address = ADDRESS_CLAMP;
	bool ok = read_choice(in, fields[FILTER], filters, N_FILTERS, &filter) &&
	          read_choice(in, fields[ADDRESS], modes, N_ADDRESS_MODES, &address) &&
	          read_bool(in, fields[NORMALIZED], &image->sampler.is_normalized);

	image->sampler.filter = filter;
	image->sampler.address = address;
	image->states_normalized = fields[NORMALIZED];
	return ok;
}

bool parse_texture(const struct parser *parser, const cJSON *json, struct argument *argument)
{
	enum { BUFFER, CHANNELS, FILTER, ADDRESS, NORMALIZED, N_KEYS };
	static const char *const keys[N_KEYS] = {"buffer", "channels", "filter", "address",
	                                         "normalized"};
	const cJSON *fields[N_KEYS] = {0};

	argument->kind = ARGUMENT_TEXTURE;
	return read_object(parser, json, keys, N_KEYS, fields, argument) &&
	       read_channels(&parser->in, fields[CHANNELS], &argument->image) &&
	       read_sampler(&parser->in, fields + FILTER, &argument->image);
}

bool parse_sampler(const struct parser *parser, const cJSON *json, struct argument *argument)
{
	static const char *const keys[] = {"filter", "address", "normalized"};
	const cJSON *fields[ARRAY_LENGTH(keys)];

	argument->kind = ARGUMENT_SAMPLER;
	return read_fields(&parser->in, json, keys, ARRAY_LENGTH(keys), fields) &&
	       read_sampler(&parser->in, fields, &argument->image);
}

bool parse_surface(const struct parser *parser, const cJSON *json, struct argument *argument)
{
	enum { BUFFER, CHANNELS, N_KEYS };
	static const char *const keys[N_KEYS] = {"buffer", "channels"};
	const cJSON *fields[N_KEYS] = {0};

	argument->kind = ARGUMENT_SURFACE;
	return read_object(parser, json, keys, N_KEYS, fields, argument) &&
	       read_channels(&parser->in, fields[CHANNELS], &argument->image);
}

static bool parse_axes(const struct parser *parser, const cJSON *json, uint64_t lowest,
                       uint64_t highest, struct axes *axes)
{
	const cJSON *item;

	if (json &&
	    (!cJSON_IsArray(json) || !json->child || cJSON_GetArraySize(json) > MAX_MAP_RANK))
		return reader_fail(&parser->in, json, "expected a list of 1 to %d numbers",
		                   MAX_MAP_RANK);
	cJSON_ArrayForEach (item, json)
		if (!parse_size(parser, item, lowest, highest, &axes->values[axes->count++]))
			return false;
	return true;
}

/* 0, or a power of two from `least` to `most`. */
static bool read_width(const struct reader *in, const cJSON *json, uint64_t least, uint64_t most,
                       uint64_t *bytes)
{
	if (!read_integer(in, json, 0, UINT64_MAX, bytes))
		return false;
	return !*bytes || (*bytes >= least && *bytes <= most && powerof2(*bytes)) ||
	       reader_fail(in, json,
	                   "expected 0, or a power of two from %" PRIu64 " to %" PRIu64 " bytes",
	                   least, most);
}

bool parse_tensor_map(const struct parser *parser, const cJSON *json, struct argument *argument)
{
	enum {
		BUFFER,
		BOX,
		SWIZZLE,
		OFFSET,
		SHAPE,
		STRIDES,
		ELEMENT_STRIDES,
		INTERLEAVE,
		L2_PROMOTION,
		FILL,
		TF32,
		N_KEYS
	};
	static const char *const keys[N_KEYS] = {
	        "buffer",          "box",        "swizzle",      "offset", "shape", "strides",
	        "element_strides", "interleave", "l2_promotion", "fill",   "tf32"};
	static const char *const fills[] = {"zero", "nan"};
	const struct reader *in = &parser->in;
	struct tensor_map_spec *map = ARENA_NEW(in->arena, struct tensor_map_spec, 1);
	const cJSON *fields[N_KEYS] = {0};
	unsigned fill = 0;
	bool ok = read_object(parser, json, keys, N_KEYS, fields, argument) &&
	          (fields[BOX] ||
	           reader_fail(in, json, "a tensor map needs `box`, such as [64, 64]")) &&
	          parse_axes(parser, fields[BOX], 1, MAX_BOX_SIDE, &map->box) &&
	          parse_size(parser, fields[OFFSET], 0, UINT64_MAX, &argument->offset) &&
	          parse_axes(parser, fields[SHAPE], 1, MAX_MAP_SIDE, &map->shape) &&
	          parse_axes(parser, fields[STRIDES], 0, MAX_MAP_STRIDE, &map->strides) &&
	          parse_axes(parser, fields[ELEMENT_STRIDES], 1, MAX_ELEMENT_STRIDE,
	                     &map->element_strides) &&
	          read_width(in, fields[SWIZZLE], 32, 128, &map->swizzle) &&
	          read_width(in, fields[INTERLEAVE], 16, 32, &map->interleave) &&
	          read_width(in, fields[L2_PROMOTION], 64, 256, &map->l2_promotion) &&
	          read_choice(in, fields[FILL], fills, ARRAY_LENGTH(fills), &fill) &&
	          read_bool(in, fields[TF32], &map->is_tf32);

	argument->kind = ARGUMENT_TENSOR_MAP;
	argument->map = map;
	map->fills_nan = fill;
	return ok;
}
