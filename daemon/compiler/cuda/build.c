#include "daemon/compiler/cuda/build.h"

#include "daemon/compiler/cuda/probe.h"

/* Defines go here and not on the command line, where T or N would break CUDA's own headers. */
const char *build_prelude(struct compilation *compilation, const struct cuda_build *build)
{
	const struct kernel_spec *kernel = &compilation->request.kernel;
	struct bytes text = {0};

	probe_append_header(&text, kernel, !build->omits_members);
	if (compilation->request.inspects)
		bytes_append_string(&text, notes_prelude);
	for (size_t i = 0; i < kernel->n_defines; i++)
		bytes_printf(&text, "#undef %s\n#define %s %s\n\n", kernel->defines[i].name,
		             kernel->defines[i].name, kernel->defines[i].value);
	const char *prelude = arena_string(&compilation->arena, text.data);
	bytes_free(&text);
	return prelude;
}

const char *build_probe(struct compilation *compilation, const struct cuda_build *build,
                        size_t index)
{
	const char *address = index < build->n_addresses    ? build->addresses[index]
	                      : index == build->n_addresses ? build->variables
	                                                    : NULL;

	return address ? probe_expression(&compilation->arena, address) : NULL;
}

const char *build_architecture(struct compilation *compilation)
{
	uint32_t target = compilation->request.target;

	return arena_format(&compilation->arena, "sm_%u%s", target, target >= 90 ? "a" : "");
}
