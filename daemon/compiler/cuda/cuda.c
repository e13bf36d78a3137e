/* CUDA C goes through NVRTC, which is quick, and failing that through nvcc, which takes host code.
 */
#include "daemon/compiler/cuda/cubin.h"
#include "daemon/compiler/cuda/entries.h"
#include "daemon/compiler/cuda/has_include.h"
#include "daemon/compiler/cuda/parameter_names.h"
#include "daemon/compiler/cuda/probe.h"
#include "daemon/compiler/cuda/ptx.h"
#include "daemon/compiler/cuda/uses.h"
#include "daemon/compiler/source.h"

/* C++ cannot ask whether a struct's members can be bound: one with an anonymous union is an error.
 */
static bool build_with(bool (*compiler)(struct compilation *, struct cuda_build *),
                       struct compilation *compilation, struct cuda_build *build)
{
	build->omits_members = false;
	if (compiler(compilation, build))
		return true;
	build->omits_members = probe_is_blamed(bytes_string(&compilation->log));
	return build->omits_members && compiler(compilation, build);
}

/* Once NVRTC has given up on the code, later builds go straight to nvcc. */
static bool build_source(struct compilation *compilation, struct cuda_build *build, bool *uses_nvcc)
{
	if (!*uses_nvcc && build_with(nvrtc_build, compilation, build))
		return true;
	if (!*uses_nvcc && (build->blames_entries || !build->needs_nvcc))
		return false;
	*uses_nvcc = true;
	return build_with(nvcc_build, compilation, build);
}

static bool open_build(struct compilation *compilation, struct cuda_build *build,
                       struct cubin *cubin)
{
	return (build->cubin.size || ptx_assemble(compilation, build)) &&
	       cubin_open(build->cubin, &compilation->arena, cubin, &compilation->err);
}

/* Lists the kernels that the code has by itself, which leaves out templates that it does not use.
 */
static bool survey(struct compilation *compilation, bool *uses_nvcc, const char ***kernels,
                   size_t *count)
{
	struct cuda_build build = {0};
	struct cubin cubin;

	if (!build_source(compilation, &build, uses_nvcc) ||
	    !open_build(compilation, &build, &cubin))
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

static bool build_entries(struct compilation *compilation, struct cuda_build *build,
                          bool *uses_nvcc)
{
	return build_source(compilation, build, uses_nvcc) ||
	       (build->blames_entries && clarify_entries(compilation, build, uses_nvcc) &&
	        build_source(compilation, build, uses_nvcc));
}

/* Repeats a good build, with the variables under the full names that its cubin has for them. If
 * that fails, the first build stands, and only the sizes of the variables are known. */
static bool clarify_variables(struct compilation *compilation, struct cuda_build *build,
                              bool *uses_nvcc)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;
	const char **names = ARENA_NEW(arena, const char *, request->n_variables);
	const char *warnings = arena_string(arena, bytes_string(&compilation->log));
	struct cuda_build again = *build;
	struct program program = {0};
	struct cubin cubin;
	uint32_t found;

	if (!open_build(compilation, &again, &cubin))
		return false;
	cubin_describe(&cubin, NULL, arena, &program);
	for (size_t i = 0; i < request->n_variables; i++)
		if (program_find_variable(&program, request->variables[i], &found) == 1)
			names[i] = variable_name(arena, program.variables[found].name);
	again.variables = probe_variables(arena, names, request->n_variables);
	if (build_source(compilation, &again, uses_nvcc))
		*build = again;
	bytes_clear(&compilation->log);
	bytes_append_string(&compilation->log, warnings);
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
	if (!request->n_variables)
		return build_entries(compilation, build, &uses_nvcc);

	/* Most jobs name their variables as C++ does, and then one build is enough. */
	build->variables = probe_variables(arena, request->variables, request->n_variables);
	if (build_source(compilation, build, &uses_nvcc))
		return true;
	build->variables = NULL;
	return build->blames_entries && build_entries(compilation, build, &uses_nvcc) &&
	       clarify_variables(compilation, build, &uses_nvcc);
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

static void describe_variables(struct compilation *compilation, const char *probe,
                               struct variable *variables)
{
	const struct compile_request *request = &compilation->request;
	struct variable *probed =
	        probe_decode_variables(probe, &compilation->arena, request->n_variables);
	uint32_t found;

	for (size_t i = 0; i < request->n_variables; i++) {
		/* To C++, the name may have meant a variable of the host. */
		if (program_find_variable(&compilation->program, request->variables[i], &found) !=
		            1 ||
		    variables[found].size != probed[i].size)
			continue;
		variables[found].types = probed[i].types;
		variables[found].n_types = probed[i].n_types;
	}
}

static bool describe(struct compilation *compilation, const struct cuda_build *build)
{
	struct program *program = &compilation->program;
	struct arena *arena = &compilation->arena;
	struct cubin cubin;

	if (!cubin_open(build->cubin, arena, &cubin, &compilation->err) ||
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
	if (build->ptx)
		uses_find(build->ptx, arena, entries, program->n_entries);

	struct variable *variables = cubin_describe(&cubin, build->ptx, arena, program);
	if (build->variables)
		describe_variables(compilation, build->probes[build->n_addresses], variables);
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
		return has_include_explain(compilation);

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
