#include "daemon/ipc/compile.h"

#include "daemon/ipc/wire.h"

bool same_defines(const struct kernel_spec *a, const struct kernel_spec *b)
{
	if (a->n_defines != b->n_defines)
		return false;
	for (size_t i = 0; i < a->n_defines; i++)
		if (strcmp(a->defines[i].name, b->defines[i].name) != 0 ||
		    strcmp(a->defines[i].value, b->defines[i].value) != 0)
			return false;
	return true;
}

bool compile_together(const struct kernel_spec *a, const struct kernel_spec *b)
{
	return language_api(a->language) == API_CUDA && a->language == b->language &&
	       a->code.size == b->code.size && !memcmp(a->code.data, b->code.data, a->code.size) &&
	       same_defines(a, b);
}

void compile_request_encode(struct bytes *out, const struct compile_request *request)
{
	const struct kernel_spec *kernel = &request->kernel;

	wire_put_number(out, request->target);
	wire_put_number(out, kernel->language);
	wire_put_span(out, kernel->code);
	wire_put_string(out, kernel->filename);
	wire_put_number(out, kernel->n_defines);
	for (size_t i = 0; i < kernel->n_defines; i++) {
		wire_put_string(out, kernel->defines[i].name);
		wire_put_string(out, kernel->defines[i].value);
	}
	wire_put_number(out, request->n_entries);
	for (size_t i = 0; i < request->n_entries; i++)
		wire_put_string(out, request->entries[i]);
}

bool compile_request_decode(struct span message, struct arena *arena,
                            struct compile_request *request)
{
	struct wire_reader in = {.rest = message};
	struct kernel_spec *kernel = &request->kernel;

	*request = (struct compile_request){.target = wire_get_below(&in, UINT32_MAX)};
	kernel->language = wire_get_below(&in, LANGUAGE_COUNT);
	kernel->code = wire_get_span(&in);
	kernel->filename = wire_get_string(&in);
	kernel->n_defines = wire_get_below(&in, in.rest.size);
	kernel->defines = ARENA_NEW(arena, struct define, kernel->n_defines);
	for (size_t i = 0; i < kernel->n_defines; i++) {
		kernel->defines[i].name = wire_get_string(&in);
		kernel->defines[i].value = wire_get_string(&in);
	}
	request->n_entries = wire_get_below(&in, in.rest.size);
	request->entries = ARENA_NEW(arena, const char *, request->n_entries);
	for (size_t i = 0; i < request->n_entries; i++)
		request->entries[i] = wire_get_string(&in);
	return wire_finished(&in);
}
