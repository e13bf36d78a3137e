/* Textures and surfaces among a launch's arguments. */
#include "daemon/spec/parser.h"

enum { BUFFER, RANK, N_SURFACE_KEYS, FILTER = N_SURFACE_KEYS, ADDRESS, NORMALIZED, N_KEYS };

static const char *const keys[N_KEYS] = {"buffer", "rank", "filter", "address", "normalized"};

static bool parse_sampler(const struct reader *in, const cJSON *const *fields,
                          struct image_spec *image)
{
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

bool parse_image(const struct parser *parser, const cJSON *json, struct argument *argument)
{
	const struct reader *in = &parser->in;
	size_t n_keys = argument->kind == ARGUMENT_TEXTURE ? N_KEYS : N_SURFACE_KEYS;
	const cJSON *fields[N_KEYS] = {0};
	uint64_t rank = 0;

	if (!json_get(json, "buffer"))
		return reader_fail(in, json, "expected {\"buffer\": name, ...}");
	bool ok = read_fields(in, json, keys, n_keys, fields) &&
	          read_reference(in, fields[BUFFER], &parser->buffers, &argument->buffer) &&
	          read_integer(in, fields[RANK], 1, 3, &rank) &&
	          parse_sampler(in, fields, &argument->image);
	argument->image.rank = rank;
	return ok;
}
