#include "daemon/ipc/compile.h"

#include <stdlib.h>
#include <xxhash.h>

#include "protocol/wire.h"

static bool same_defines(const struct kernel_spec *a, const struct kernel_spec *b)
{
	if (a->n_defines != b->n_defines)
		return false;
	for (size_t i = 0; i < a->n_defines; i++)
		if (strcmp(a->defines[i].name, b->defines[i].name) != 0 ||
		    strcmp(a->defines[i].value, b->defines[i].value) != 0)
			return false;
	return true;
}

static bool same_options(const struct kernel_spec *a, const struct kernel_spec *b)
{
	if (a->n_options != b->n_options)
		return false;
	for (size_t i = 0; i < a->n_options; i++)
		if (strcmp(a->options[i].text, b->options[i].text) != 0)
			return false;
	return true;
}

/* Every pair of a job's kernels may come here, so nothing is copied. CUDA has no constants. */
bool compile_together(const struct kernel_spec *a, const struct kernel_spec *b)
{
	return language_api(a->language) == API_CUDA && a->language == b->language &&
	       !memcmp(a->digest, b->digest, sizeof(a->digest)) && same_defines(a, b) &&
	       same_options(a, b);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The names are sorted and unique, so that the order of a job's steps does not change the key. */
void compile_request_add_variables(struct compile_request *request,
                                   const struct kernel_spec *kernel, struct arena *arena)
{
	struct bytes all = {0};

	if (!kernel->copies)
		return;
	bytes_append(&all, request->variables, request->n_variables * sizeof(char *));
	for (const struct variable_copy *copy = kernel->copies; copy; copy = copy->next)
		bytes_append(&all, &copy->variable, sizeof(char *));

	const char **names = (const char **)all.data;
	size_t count = all.size / sizeof(*names);
	qsort(names, count, sizeof(*names), by_name);
	request->n_variables = 1;
	for (size_t i = 1; i < count; i++)
		if (strcmp(names[i], names[request->n_variables - 1]) != 0)
			names[request->n_variables++] = names[i];
	request->variables = arena_copy(arena, names, request->n_variables * sizeof(*names));
	bytes_free(&all);
}

static void encode_settings(struct bytes *out, const struct kernel_spec *kernel)
{
	wire_put_number(out, kernel->n_defines);
	for (size_t i = 0; i < kernel->n_defines; i++) {
		wire_put_string(out, kernel->defines[i].name);
		wire_put_string(out, kernel->defines[i].value);
	}
	wire_put_number(out, kernel->n_options);
	for (size_t i = 0; i < kernel->n_options; i++) {
		wire_put_string(out, kernel->options[i].text);
		wire_put_number(out, kernel->options[i].takers);
	}
	wire_put_number(out, kernel->n_constants);
	for (size_t i = 0; i < kernel->n_constants; i++) {
		const struct number *value = &kernel->constants[i].value;

		wire_put_string(out, kernel->constants[i].name);
		wire_put_number(out, value->kind);
		wire_put_number(out, value->negative);
		wire_put_number(out, value->magnitude);
		bytes_append(out, &value->real, sizeof(value->real));
	}
}

void compile_request_identify(struct bytes *out, const struct compile_request *request)
{
	const struct kernel_spec *kernel = &request->kernel;

	wire_put_number(out, request->target);
	wire_put_number(out, request->inspects);
	wire_put_number(out, request->disassembles);
	wire_put_number(out, kernel->lacks_entry);
	wire_put_number(out, kernel->language);
	bytes_append(out, kernel->digest, sizeof(kernel->digest));
	wire_put_string(out, kernel->filename);
	encode_settings(out, kernel);
	wire_put_number(out, request->n_entries);
	for (size_t i = 0; i < request->n_entries; i++)
		wire_put_string(out, request->entries[i]);
	wire_put_number(out, request->n_variables);
	for (size_t i = 0; i < request->n_variables; i++)
		wire_put_string(out, request->variables[i]);
}

uint64_t compile_request_affinity(const struct compile_request *request)
{
	uint64_t hash = request->target;

	for (const char *at = request->kernel.code.data; (at = strstr(at, "#include"));) {
		size_t length = strcspn(at, "\n");

		hash = XXH3_64bits_withSeed(at, length, hash);
		at += length;
	}
	return hash;
}

void compile_request_encode(struct bytes *out, const struct compile_request *request)
{
	const struct kernel_spec *kernel = &request->kernel;

	compile_request_identify(out, request);
	wire_put_string(out, request->device ?: "");
	wire_put_span(out, kernel->code);
	wire_put_number(out, kernel->n_headers);
	for (size_t i = 0; i < kernel->n_headers; i++) {
		wire_put_string(out, kernel->headers[i].name);
		wire_put_string(out, kernel->headers[i].text);
	}
}

/* Reads a count, and makes room for so many items. */
#define GET_LIST(in, arena, items, count)               \
	((count) = wire_get_below(in, (in)->rest.size), \
	 (items) = arena_allocate(arena, (count) * sizeof(*(items))))

static void decode_settings(struct wire_reader *in, struct arena *arena, struct kernel_spec *kernel)
{
	GET_LIST(in, arena, kernel->defines, kernel->n_defines);
	for (size_t i = 0; i < kernel->n_defines; i++) {
		kernel->defines[i].name = wire_get_string(in);
		kernel->defines[i].value = wire_get_string(in);
	}
	GET_LIST(in, arena, kernel->options, kernel->n_options);
	for (size_t i = 0; i < kernel->n_options; i++) {
		kernel->options[i].text = wire_get_string(in);
		kernel->options[i].takers = wire_get_number(in);
	}
	GET_LIST(in, arena, kernel->constants, kernel->n_constants);
	for (size_t i = 0; i < kernel->n_constants; i++) {
		struct number *value = &kernel->constants[i].value;

		kernel->constants[i].name = wire_get_string(in);
		value->kind = wire_get_number(in);
		value->negative = wire_get_number(in);
		value->magnitude = wire_get_number(in);
		memcpy(&value->real, &(uint64_t){wire_get_number(in)}, sizeof(value->real));
	}
}

static void decode_code(struct wire_reader *in, struct arena *arena, struct kernel_spec *kernel)
{
	kernel->code = wire_get_span(in);
	GET_LIST(in, arena, kernel->headers, kernel->n_headers);
	for (size_t i = 0; i < kernel->n_headers; i++) {
		kernel->headers[i].name = wire_get_string(in);
		kernel->headers[i].text = wire_get_string(in);
	}
}

bool compile_request_decode(struct span message, struct arena *arena,
                            struct compile_request *request)
{
	struct wire_reader in = {.rest = message};
	struct kernel_spec *kernel = &request->kernel;

	*request = (struct compile_request){.target = wire_get_below(&in, UINT32_MAX)};
	request->inspects = wire_get_number(&in);
	request->disassembles = wire_get_number(&in);
	kernel->lacks_entry = wire_get_number(&in);
	kernel->language = wire_get_below(&in, LANGUAGE_COUNT);
	for (size_t i = 0; i < ARRAY_LENGTH(kernel->digest); i++)
		kernel->digest[i] = wire_get_number(&in);
	kernel->filename = wire_get_string(&in);
	decode_settings(&in, arena, kernel);
	GET_LIST(&in, arena, request->entries, request->n_entries);
	for (size_t i = 0; i < request->n_entries; i++)
		request->entries[i] = wire_get_string(&in);
	GET_LIST(&in, arena, request->variables, request->n_variables);
	for (size_t i = 0; i < request->n_variables; i++)
		request->variables[i] = wire_get_string(&in);
	request->device = wire_get_string(&in);
	decode_code(&in, arena, kernel);
	return wire_finished(&in);
}
