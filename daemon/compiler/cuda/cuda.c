/* CUDA C goes through NVRTC, which is quick, and failing that through nvcc, which takes host code.
 */
#include "daemon/compiler/cuda/cubin.h"
#include "daemon/compiler/cuda/entries.h"
#include "daemon/compiler/cuda/has_include.h"
#include "daemon/compiler/cuda/parameter_names.h"
#include "daemon/compiler/cuda/probe.h"
#include "daemon/compiler/cuda/ptx.h"
#include "daemon/compiler/source.h"

/* Once NVRTC has given up on the code, later builds go straight to nvcc. */
static bool build_source(struct compilation *compilation, struct cuda_build *build, bool *uses_nvcc)
{
	if (!*uses_nvcc && nvrtc_build(compilation, build))
		return true;
	if (!*uses_nvcc && (build->blames_entries || !build->needs_nvcc))
		return false;
	*uses_nvcc = true;
	return nvcc_build(compilation, build);
}

/* Lists the kernels that the code has by itself, which leaves out templates that it does not use.
 */
static bool survey(struct compilation *compilation, bool *uses_nvcc, const char ***kernels,
                   size_t *count)
{
	struct cuda_build build = {0};
	struct cubin cubin;

	if (!build_source(compilation, &build, uses_nvcc) ||
	    (!build.cubin.size && !ptx_assemble(compilation, &build)) ||
	    !cubin_open(build.cubin, &cubin, &compilation->err))
		return false;
	*kernels = cubin_kernels(&cubin, &compilation->arena, count);
	return true;
}

/* An entry that the compiler refused may still name one kernel: `norm` is also a built-in
 * function, and `add` may lie in a namespace. */
static bool clarify_entries(struct compilation *compilation, struct cuda_build *build,
                            bool *uses_nvcc)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;
	const char *complaint = arena_string(arena, bytes_string(&compilation->log));
	const char **kernels;
	size_t n_kernels;

	if (!survey(compilation, uses_nvcc, &kernels, &n_kernels))
		return false;
	bytes_clear(&compilation->log);
	bytes_append_string(&compilation->log, complaint);
	for (size_t i = 0; i < request->n_entries; i++) {
		size_t found;

		if (entry_find(compilation, request->entries[i], kernels, n_kernels, &found))
			build->addresses[i] = entry_address(arena, demangle(arena, kernels[found]));
		else if (!strchr(request->entries[i], '<'))
			return false;
	}
	return true;
}

static bool compile_source(struct compilation *compilation, struct cuda_build *build)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;
	const char **entries = request->entries;
	bool uses_nvcc = false;

	if (!source_prepare(compilation))
		return false;
	has_include_settle(compilation);
	build->n_addresses = request->n_entries;
	if (!request->n_entries && !survey(compilation, &uses_nvcc, &entries, &build->n_addresses))
		return false;
	build->addresses = ARENA_NEW(arena, const char *, build->n_addresses);
	for (size_t i = 0; i < build->n_addresses; i++)
		build->addresses[i] = entry_address(arena, demangle(arena, entries[i]));
	return build_source(compilation, build, &uses_nvcc) ||
	       (build->blames_entries && clarify_entries(compilation, build, &uses_nvcc) &&
	        build_source(compilation, build, &uses_nvcc));
}

static bool describe_entry(struct compilation *compilation, const struct cuda_build *build,
                           const struct cubin *cubin, size_t index, struct signature *signature)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;
	size_t n_kernels;
	const char **kernels = cubin_kernels(cubin, arena, &n_kernels);
	const char *wanted = build->symbols       ? build->symbols[index]
	                     : request->n_entries ? request->entries[index]
	                                          : kernels[index];
	size_t found;

	if (!entry_find(compilation, wanted, kernels, n_kernels, &found))
		return build->symbols && error_set(&compilation->err, ERR_COMPILE,
		                                   "%s is no __global__ function with a body",
		                                   build->addresses[index]);
	signature->symbol = kernels[found];
	signature->name = entry_name(arena, demangle(arena, signature->symbol));
	signature->shared_bytes = cubin_shared_bytes(cubin, signature->symbol);
	signature->used.registers = cubin_registers(cubin, signature->symbol);
	ptx_read_spills(bytes_string(&compilation->log), signature->symbol, &signature->used);
	if (build->probes) {
		struct parameter *parameters = probe_decode(build->probes[index], arena, signature);

		find_parameter_names(request->kernel.code.data, signature->name, parameters,
		                     signature->n_parameters);
	} else {
		cubin_read_parameters(cubin, arena, signature);
	}
	return true;
}

static bool describe(struct compilation *compilation, const struct cuda_build *build)
{
	struct program *program = &compilation->program;
	struct arena *arena = &compilation->arena;
	struct cubin cubin;

	if (!cubin_open(build->cubin, &cubin, &compilation->err) ||
	    (!compilation->request.inspects &&
	     !cubin_suits(&cubin, compilation->request.target, &compilation->err)))
		return false;
	program->n_entries = build->symbols ? build->n_addresses : compilation->request.n_entries;
	if (!build->symbols && !program->n_entries)
		cubin_kernels(&cubin, arena, &program->n_entries);

	struct signature *entries = ARENA_NEW(arena, struct signature, program->n_entries);
	program->entries = entries;
	for (size_t i = 0; i < program->n_entries; i++)
		if (!describe_entry(compilation, build, &cubin, i, &entries[i]))
			return false;
	cubin_describe(&cubin, build->ptx, arena, program);
	return true;
}

bool compile_cuda(struct compilation *compilation)
{
	const struct compile_request *request = &compilation->request;
	struct cuda_build build = {0};

	if (request->kernel.language == LANGUAGE_CUBIN)
		build.cubin = request->kernel.code;
	else if (request->kernel.language == LANGUAGE_PTX)
		build.ptx = request->kernel.code.data;
	else if (!compile_source(compilation, &build))
		return false;

	size_t warnings = compilation->log.size;
	if (build.ptx && request->inspects)
		compilation->program.ptx = ptx_without_probes(&compilation->arena, build.ptx);
	else if (build.ptx)
		ptx_limit_printing(compilation, &build);
	if (build.ptx && (!build.cubin.size || request->inspects) &&
	    !ptx_assemble(compilation, &build))
		return false;

	bool ok = describe(compilation, &build);
	/* An inspection has taken what it needs from the assembler's report. */
	if (request->inspects && compilation->log.data)
		compilation->log.data[compilation->log.size = warnings] = '\0';
	return ok;
}
