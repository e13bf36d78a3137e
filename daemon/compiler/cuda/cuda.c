/* From CUDA C++, PTX, a cubin or a fatbin to a cubin and its signatures. */
#include "daemon/compiler/cuda/cubin.h"
#include "daemon/compiler/cuda/dialect.h"
#include "daemon/compiler/cuda/entries.h"
#include "daemon/compiler/cuda/fatbin.h"
#include "daemon/compiler/cuda/has_include.h"
#include "daemon/compiler/cuda/inspection.h"
#include "daemon/compiler/cuda/launches.h"
#include "daemon/compiler/cuda/probe.h"
#include "daemon/compiler/cuda/ptx.h"
#include "daemon/compiler/cuda/standard.h"
#include "daemon/compiler/cuda/uses.h"
#include "daemon/compiler/source.h"

/* An entry that the compiler refused may still name one kernel: `norm` is also a built-in
 * function, and `add` may lie in a namespace. */
static bool clarify_entries(struct compilation *compilation, struct cuda_build *build)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;
	const char *complaint = arena_string(arena, bytes_string(&compilation->log));
	struct cuda_build survey = {.source = build->source};
	size_t n_kernels;

	if (!build_source(compilation, &survey))
		return false;

	const char **kernels = ptx_kernels(arena, survey.ptx, &n_kernels);
	/* A template that nothing uses leaves no trace in the PTX, but may be the one that is
	 * meant. */
	if (n_kernels == 1 &&
	    declarations_have_other_template(&build->source->declarations,
	                                     entry_name(arena, demangle(arena, *kernels))))
		compilation->request.kernel.lacks_entry = false;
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

static bool build_entries(struct compilation *compilation, struct cuda_build *build)
{
	return build_source(compilation, build) ||
	       (build->blames_entries && clarify_entries(compilation, build) &&
	        build_source(compilation, build));
}

/* Repeats a good build, with the variables under the full names that its cubin has for them. If
 * that fails, the first build stands, and only the sizes of the variables are known. */
static bool clarify_variables(struct compilation *compilation, struct cuda_build *build)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;
	const char **names = ARENA_NEW(arena, const char *, request->n_variables);
	const char *warnings = arena_string(arena, bytes_string(&compilation->log));
	struct cuda_build again = *build;
	struct program program = {0};
	struct cubin cubin;
	uint32_t found;

	if ((!again.cubin.size && !ptx_assemble(compilation, &again)) ||
	    !cubin_open(again.cubin, arena, &cubin, &compilation->err))
		return false;
	cubin_describe(&cubin, NULL, arena, &program);
	for (size_t i = 0; i < request->n_variables; i++)
		if (program_find_variable(&program, request->variables[i], &found) == 1)
			names[i] = variable_name(arena, program.variables[found].name);
	again.variables = probe_variables(arena, names, request->n_variables);
	if (build_source(compilation, &again))
		*build = again;
	bytes_clear(&compilation->log);
	bytes_append_string(&compilation->log, warnings);
	return true;
}

static bool build_named(struct compilation *compilation, struct cuda_build *build,
                        const char *const *entries)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;

	build->n_addresses = request->n_entries;
	build->addresses = ARENA_NEW(arena, const char *, build->n_addresses);
	for (size_t i = 0; i < build->n_addresses; i++)
		build->addresses[i] = entry_address(arena, demangle(arena, entries[i]));
	if (!request->n_variables)
		return build_entries(compilation, build);

	/* Most jobs name their variables as C++ does, and then one build is enough. */
	build->variables = probe_variables(arena, request->variables, request->n_variables);
	if (build_source(compilation, build))
		return true;
	build->variables = NULL;
	return build->blames_entries && build_entries(compilation, build) &&
	       clarify_variables(compilation, build);
}

/* Without an `entry`, the kernel's key is tried, and then the code's only kernel. If the source
 * shows which that is, one compile does for three. */
static bool build_kernels(struct compilation *compilation, struct cuda_build *build)
{
	const struct compile_request *request = &compilation->request;
	const char *guess = NULL;
	size_t n_kernels;

	if (request->kernel.lacks_entry && request->n_entries == 1)
		guess = declarations_other_kernel(&build->source->declarations, *request->entries);
	if (guess) {
		if (!build_named(compilation, build, &guess))
			return false;
		ptx_kernels(&compilation->arena, build->ptx, &n_kernels);
		if (n_kernels == 1)
			return true;
	}
	return build_named(compilation, build, request->entries);
}

static bool compile_source(struct compilation *compilation, struct cuda_build *build)
{
	if (!source_prepare(compilation))
		return false;
	has_include_settle(compilation);
	dialect_edit_for_nvrtc(compilation);
	build->source = ARENA_NEW(&compilation->arena, struct cuda_source, 1);
	build->source->declarations = declarations_find(compilation);
	compilation->request.kernel.lacks_entry &= !build->source->declarations.may_hide_templates;
	build->source->uses_nvcc = build->source->declarations.needs_nvcc;
	/* It stands in for NVRTC's complaint, in case nvcc is missing. */
	if (build->source->uses_nvcc)
		error_format(&compilation->err, ERR_COMPILE, "%s calls CUDA's runtime",
		             compilation->request.kernel.filename);
	return compilation->request.inspects ? inspection_compile(compilation, build, build_kernels)
	                                     : build_kernels(compilation, build);
}

static void describe_parameters(struct arena *arena, const struct cuda_build *build, size_t index,
                                struct signature *signature)
{
	struct parameter *parameters = probe_decode(build->probes[index], arena, signature);
	const struct declaration *declared = build->declared ? build->declared[index] : NULL;

	declaration_name_parameters(
	        declared ?: declarations_match(arena, &build->source->declarations, signature),
	        parameters, signature->n_parameters);
}

static bool describe_entry(struct compilation *compilation, const struct cuda_build *build,
                           const struct cubin *cubin, size_t index, struct signature *signature)
{
	const struct compile_request *request = &compilation->request;
	struct arena *arena = &compilation->arena;
	const char **kernels = cubin->kernels;
	size_t n_kernels = cubin->n_kernels;
	size_t found = index;

	if (build->symbols && request->n_entries) {
		for (found = 0; found < n_kernels; found++)
			if (!strcmp(kernels[found], build->symbols[index]))
				break;
		if (found == n_kernels)
			return error_set(&compilation->err, ERR_COMPILE,
			                 "%s is no __global__ function with a body",
			                 build->addresses[index]);
	} else if (request->n_entries &&
	           !entry_find(compilation, request->entries[index], kernels, n_kernels, &found)) {
		return false;
	}
	signature->symbol = kernels[found];
	signature->name = entry_name(arena, demangle(arena, signature->symbol));
	signature->shared_bytes = cubin_shared_bytes(cubin, signature->symbol);
	if (build->probes && build->probes[index])
		describe_parameters(arena, build, index, signature);
	else
		cubin_read_parameters(cubin, arena, signature);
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

/* CuTe's headers bring a thousand constants, and the runner would look up each. */
static void drop_library_variables(struct arena *arena, struct program *program,
                                   struct variable *variables)
{
	size_t count = 0;

	for (size_t i = 0; i < program->n_variables; i++)
		if (variables[i].is_writable || variables[i].n_types ||
		    !name_is_of_library(variable_name(arena, variables[i].name)
		                                ?: variables[i].name))
			variables[count++] = variables[i];
	program->n_variables = count;
}

static bool describe(struct compilation *compilation, struct cuda_build *build,
                     const struct cubin *cubin)
{
	const struct compile_request *request = &compilation->request;
	struct program *program = &compilation->program;
	struct arena *arena = &compilation->arena;

	if (request->inspects && build->source)
		inspection_list_kernels(compilation, build, cubin);
	program->n_entries = request->n_entries ?: cubin->n_kernels;

	struct signature *entries = ARENA_NEW(arena, struct signature, program->n_entries);
	program->entries = entries;
	for (size_t i = 0; i < program->n_entries; i++)
		if (!describe_entry(compilation, build, cubin, i, &entries[i]))
			return false;
	if (build->ptx)
		uses_find(build->ptx, arena, entries, program->n_entries);

	struct variable *variables = cubin_describe(cubin, build->ptx, arena, program);
	if (build->variables)
		describe_variables(compilation, build->probes[build->n_addresses], variables);
	if (request->inspects)
		return inspection_finish(compilation, build, cubin, entries, variables);
	drop_library_variables(arena, program, variables);
	return true;
}

/* Gives the build its PTX, its cubin, or both. */
static bool take_code(struct compilation *compilation, struct cuda_build *build)
{
	const struct kernel_spec *kernel = &compilation->request.kernel;

	switch (kernel->language) {
	case LANGUAGE_CUBIN:
		build->cubin = kernel->code;
		return true;
	case LANGUAGE_PTX:
		build->ptx = kernel->code.data;
		return true;
	case LANGUAGE_FATBIN:
		return fatbin_choose(compilation, build);
	default:
		return compile_source(compilation, build) || has_include_explain(compilation);
	}
}

static bool assemble(struct compilation *compilation, struct cuda_build *build)
{
	if (!build->ptx)
		return true;
	if (compilation->request.inspects)
		return inspection_assemble(compilation, build);
	launches_check(compilation, build);
	ptx_limit_printing(compilation, build);
	return build->cubin.size || ptx_assemble(compilation, build);
}

static bool open_linked(struct compilation *compilation, struct cuda_build *build,
                        struct cubin *cubin)
{
	const struct compile_request *request = &compilation->request;
	struct error *err = &compilation->err;

	if (!cubin_open(build->cubin, &compilation->arena, cubin, err) ||
	    (!request->inspects && !cubin_suits(cubin, request->target, err)))
		return false;
	return !cubin_is_relocatable(cubin) ||
	       (launches_link(compilation, cubin, &build->cubin) &&
	        cubin_open(build->cubin, &compilation->arena, cubin, err));
}

bool compile_cuda(struct compilation *compilation)
{
	struct cuda_build build = {0};
	struct cubin cubin;

	if (take_code(compilation, &build) && assemble(compilation, &build))
		return open_linked(compilation, &build, &cubin) &&
		       describe(compilation, &build, &cubin);
	if (build.source || build.ptx)
		nvrtc_explain_target(compilation);
	return false;
}
