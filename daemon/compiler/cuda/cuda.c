#include "daemon/compiler/cuda/build.h"
#include "daemon/compiler/cuda/cubin.h"
#include "daemon/compiler/cuda/entries.h"
#include "daemon/compiler/cuda/parameter_names.h"
#include "daemon/compiler/cuda/probe.h"
#include "daemon/compiler/cuda/ptx.h"

/* An entry that the compiler refused may still name one kernel: `norm` is also a built-in
 * function, and `add` may lie in a namespace. A build without entries shows what there is. */
static bool clarify_entries(struct compilation *compilation, const char **addresses)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;
	const char *complaint = arena_string(arena, bytes_string(&compilation->log));
	struct cuda_build survey = {0};
	struct cubin cubin;
	size_t n_kernels;

	if (!nvrtc_build(compilation, &survey) ||
	    !cubin_open(survey.cubin, &cubin, &compilation->err))
		return false;
	bytes_clear(&compilation->log);
	bytes_append_string(&compilation->log, complaint);

	const char **kernels = cubin_kernels(&cubin, arena, &n_kernels);
	for (size_t i = 0; i < request->n_entries; i++) {
		size_t found;

		if (entry_find(compilation, request->entries[i], kernels, n_kernels, &found))
			addresses[i] = entry_address(arena, demangle(arena, kernels[found]));
		else if (!strchr(request->entries[i], '<'))
			return false;
	}
	return true;
}

static bool describe(struct compilation *compilation, const struct cuda_build *build)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;
	struct signature *entries = ARENA_NEW(arena, struct signature, request->n_entries);
	struct cubin cubin;
	size_t n_kernels;

	if (!cubin_open(build->cubin, &cubin, &compilation->err))
		return false;

	const char **kernels = cubin_kernels(&cubin, arena, &n_kernels);
	for (size_t i = 0; i < request->n_entries; i++) {
		struct parameter *parameters = probe_decode(build->probes[i], arena, &entries[i]);

		if (!entry_find(compilation, build->symbols[i], kernels, n_kernels, &(size_t){0}))
			return error_set(&compilation->err, ERR_COMPILE,
			                 "\"%s\" is no __global__ function with a body",
			                 request->entries[i]);
		find_parameter_names(request->kernel.code.data, request->entries[i], parameters,
		                     entries[i].n_parameters);
		entries[i].symbol = build->symbols[i];
		entries[i].shared_bytes = cubin_shared_bytes(&cubin, build->symbols[i]);
	}
	compilation->program.entries = entries;
	compilation->program.n_entries = request->n_entries;
	cubin_describe(&cubin, build->ptx, arena, &compilation->program);
	return true;
}

bool compile_cuda(struct compilation *compilation)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;
	struct cuda_build build = {.addresses = ARENA_NEW(arena, const char *, request->n_entries)};

	for (size_t i = 0; i < request->n_entries; i++)
		build.addresses[i] = entry_address(arena, request->entries[i]);
	bool built = nvrtc_build(compilation, &build) ||
	             (build.blames_entries && clarify_entries(compilation, build.addresses) &&
	              nvrtc_build(compilation, &build));
	return built && ptx_limit_printing(compilation, &build) && describe(compilation, &build);
}
