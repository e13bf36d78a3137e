#include <nvrtc.h>
#include <stdlib.h>

#include "daemon/compiler/cuda/build.h"
#include "daemon/compiler/cuda/pch.h"
#include "daemon/compiler/cuda/standard.h"
#include "daemon/compiler/cuda/tool.h"
#include "daemon/ipc/toolkit.h"

#define NVRTC_FUNCTIONS(X)           \
	X(nvrtcAddNameExpression)    \
	X(nvrtcCompileProgram)       \
	X(nvrtcCreateProgram)        \
	X(nvrtcDestroyProgram)       \
	X(nvrtcGetCUBIN)             \
	X(nvrtcGetCUBINSize)         \
	X(nvrtcGetErrorString)       \
	X(nvrtcGetLoweredName)       \
	X(nvrtcGetNumSupportedArchs) \
	X(nvrtcGetPTX)               \
	X(nvrtcGetPTXSize)           \
	X(nvrtcGetProgramLog)        \
	X(nvrtcGetProgramLogSize)    \
	X(nvrtcGetSupportedArchs)    \
	X(nvrtcVersion)

static struct {
#define X(function) IMPORTED(function);
	NVRTC_FUNCTIONS(X)
#undef X
} nvrtc;

static bool nvrtc_load(struct error *err)
{
	static const struct import imports[] = {
#define X(function) IMPORT(nvrtc, function),
	        NVRTC_FUNCTIONS(X)
#undef X
	};
	static bool loaded;

	/* NVRTC asks for its built-ins by bare name, which finds them only if they are loaded. */
	loaded = loaded || (toolkit_load(TOOLKIT_NVRTC_BUILTINS, NULL, 0, err) &&
	                    toolkit_load(TOOLKIT_NVRTC, imports, ARRAY_LENGTH(imports), err));
	return loaded || error_prefix(err, "CUDA C needs NVRTC: ");
}

/* As in 1208 for 12.8. */
static int nvrtc_version(void)
{
	int major = 0;
	int minor = 0;

	nvrtc.nvrtcVersion(&major, &minor);
	return major * 100 + minor;
}

/* Precompiled headers came with NVRTC 12.8. Their heap must be sized before its first use. */
static bool can_precompile(void)
{
	static struct {
		nvrtcResult (*nvrtcSetPCHHeapSize)(size_t size);
	} newer;
	static bool has_tried, can;
	struct error ignored;

	if (!has_tried)
		can = pch_heap_bytes() &&
		      toolkit_load(TOOLKIT_NVRTC,
		                   &(struct import)IMPORT(newer, nvrtcSetPCHHeapSize), 1,
		                   &ignored) &&
		      newer.nvrtcSetPCHHeapSize(pch_heap_bytes()) == NVRTC_SUCCESS;
	has_tried = true;
	return can;
}

static void list_options(struct compilation *compilation, struct bytes *options)
{
	struct arena *arena = &compilation->arena;

	/* An inspection runs the assembler itself, to get its report. */
	tool_add(options,
	         arena_format(arena, "-arch=%s%s", compilation->request.inspects ? "compute" : "sm",
	                      build_architecture(compilation) + strlen("sm")));
	tool_add(options, "--pre-include=" PRELUDE_NAME);
	tool_add(options, "-default-device");
	if (nvrtc_version() >= 1209)
		tool_add(options, "--no-cache"); /* its cache would start the GPU's driver */
	tool_add_options(options, &compilation->request.kernel, TO_NVRTC);
	tool_add_includes(options, arena, "-I");
}

/* Takes out every paragraph that has both parts. */
static void drop_paragraphs(struct bytes *log, const char *one, const char *other)
{
	char *kept = log->data;

	if (!kept)
		return;
	for (const char *at = log->data; *at;) {
		const char *end = strstr(at, "\n\n");
		size_t size = end ? (size_t)(end - at) + strlen("\n\n") : strlen(at);

		if (!memmem(at, size, one, strlen(one)) || !memmem(at, size, other, strlen(other)))
			kept = (char *)memmove(kept, at, size) + size;
		at += size;
	}
	*kept = '\0';
	log->size = (size_t)(kept - log->data);
}

static void take_log(struct compilation *compilation, nvrtcProgram program)
{
	struct bytes *log = &compilation->log;
	size_t size = 0;

	if (nvrtc.nvrtcGetProgramLogSize(program, &size) != NVRTC_SUCCESS || size <= 1 ||
	    nvrtc.nvrtcGetProgramLog(program, bytes_reserve(log, size)) != NVRTC_SUCCESS)
		return;
	bytes_commit(log, size - 1);
	/* That libcu++ defines the prelude's INFINITY again is nothing that a user can change. */
	drop_paragraphs(log, "/cuda/std/", "incompatible redefinition of macro");
	drop_paragraphs(log, "Remark: ", "-diag-suppress");
}

static const char *lowered_name(struct arena *arena, nvrtcProgram program, const char *expression)
{
	const char *name = "";

	nvrtc.nvrtcGetLoweredName(program, expression, &name);
	return arena_string(arena, name);
}

static void take_results(struct compilation *compilation, nvrtcProgram program,
                         struct cuda_build *build)
{
	struct arena *arena = &compilation->arena;
	size_t n_entries = build->n_addresses;
	const char *probe;
	size_t size = 0;

	nvrtc.nvrtcGetCUBINSize(program, &size);
	char *cubin = arena_allocate(arena, size + 1);
	nvrtc.nvrtcGetCUBIN(program, cubin);
	build->cubin = (struct span){cubin, size};
	nvrtc.nvrtcGetPTXSize(program, &size);
	char *ptx = arena_allocate(arena, size + 1);
	nvrtc.nvrtcGetPTX(program, ptx);
	build->ptx = ptx;
	build->symbols = ARENA_NEW(arena, const char *, n_entries);
	build->probes = ARENA_NEW(arena, const char *, n_entries + 1);
	for (size_t i = 0; i < n_entries; i++)
		build->symbols[i] = lowered_name(arena, program, build->addresses[i]);
	for (size_t i = 0; (probe = build_probe(compilation, build, i)); i++)
		build->probes[i] = lowered_name(arena, program, probe);
}

static nvrtcResult create_program(const char *filename, const struct nvrtc_input *input,
                                  nvrtcProgram *program)
{
	struct bytes names = {0};
	struct bytes texts = {0};

	for (size_t i = 0; i < input->n_headers; i++) {
		tool_add(&names, input->headers[i].name);
		tool_add(&texts, input->headers[i].text);
	}
	nvrtcResult result = nvrtc.nvrtcCreateProgram(
	        program, input->code, filename, (int)input->n_headers,
	        (const char *const *)texts.data, (const char *const *)names.data);
	bytes_free(&names);
	bytes_free(&texts);
	return result;
}

/* Frees the input. */
static nvrtcResult run(struct compilation *compilation, struct nvrtc_input *input,
                       struct cuda_build *build)
{
	nvrtcProgram program;
	nvrtcResult result = create_program(compilation->request.kernel.filename, input, &program);
	const char *probe;

	bytes_clear(&compilation->log);
	if (result == NVRTC_SUCCESS) {
		for (size_t i = 0; i < build->n_addresses; i++)
			nvrtc.nvrtcAddNameExpression(program, build->addresses[i]);
		for (size_t i = 0; (probe = build_probe(compilation, build, i)); i++)
			nvrtc.nvrtcAddNameExpression(program, probe);
		result = nvrtc.nvrtcCompileProgram(program,
		                                   (int)(input->options.size / sizeof(char *)),
		                                   (const char *const *)input->options.data);
		take_log(compilation, program);
		if (result == NVRTC_SUCCESS)
			take_results(compilation, program, build);
		nvrtc.nvrtcDestroyProgram(&program);
	}
	bytes_free(&input->options);
	return result;
}

static bool has_header(const struct kernel_spec *kernel, const char *name)
{
	for (size_t i = 0; i < kernel->n_headers; i++)
		if (!strcmp(kernel->headers[i].name, name))
			return true;
	return false;
}

static struct nvrtc_input make_input(struct compilation *compilation,
                                     const struct cuda_build *build)
{
	const struct kernel_spec *kernel = &compilation->request.kernel;
	struct arena *arena = &compilation->arena;
	struct header prelude = {PRELUDE_NAME, arena_format(arena, "%s%s", standard_prelude,
	                                                    build_prelude(compilation, build))};
	struct bytes headers = {0};

	bytes_append(&headers, &prelude, sizeof(prelude));
	bytes_append(&headers, kernel->headers, kernel->n_headers * sizeof(struct header));
	for (const struct header *header = standard_headers; header->name; header++)
		if (!has_header(kernel, header->name))
			bytes_append(&headers, header, sizeof(*header));

	struct nvrtc_input input = {kernel->code.data,
	                            arena_copy(arena, headers.data, headers.size),
	                            .n_headers = headers.size / sizeof(struct header)};
	bytes_free(&headers);
	list_options(compilation, &input.options);
	return input;
}

static nvrtcResult compile(struct compilation *compilation, struct cuda_build *build)
{
	struct nvrtc_input input = make_input(compilation, build);
	struct pch *pch = pch_begin(compilation, &input, can_precompile);
	nvrtcResult result = run(compilation, &input, build);

	if (!pch || pch_end(compilation, pch, result == NVRTC_SUCCESS)) {
		if (pch)
			drop_paragraphs(&compilation->log, "arning #", "precompiled header");
		return result;
	}
	input = make_input(compilation, build);
	return run(compilation, &input, build);
}

static bool mentions_any(const char *text, const char *const *words)
{
	while (*words && !strstr(text, *words))
		words++;
	return *words;
}

/* A plain mistake is reported at once. Host code, or a name from the system's headers, is not one.
 */
static bool may_suit_nvcc(const struct compilation *compilation)
{
	static const char *const complaints[] = {
	        "open source file",
	        "host function",
	        "host variable",
	        "JIT mode",
	        "__host__",
	        "namespace \"std\"",
	        "\"cuda",
	        "\"CU",
	        "dynamic initialization",
	        "device code",
	        "include/",
	        "lambda",
	        "separate compilation",
	        "kernel launch",
	        "namespace \"cub\"",
	        "_t\" is undefined",
	        "[]\" is not allowed", /* a flexible array */
	        "unrecognized token",  /* a name with $ or an accent */
	        NULL};
	static const char *const host_code[] = {"<<<",     " main(",     " main (",
	                                        "\nmain(", "cudaMalloc", NULL};
	const struct kernel_spec *kernel = &compilation->request.kernel;
	const char *complaint = compilation->err.message;
	bool lacks_name = strstr(complaint, "is undefined") ||
	                  strstr(complaint, "must be a class or namespace") ||
	                  strstr(complaint, "incomplete type") ||
	                  strstr(complaint, "no instance of") ||
	                  strstr(complaint, "more than one instance of");

	return mentions_any(complaint, complaints) || mentions_any(kernel->code.data, host_code) ||
	       (lacks_name && strstr(kernel->code.data, "#include"));
}

/* nvcc would miss such a header too. */
static bool advise_on_missing_header(struct compilation *compilation)
{
	const char *lead = "open source file \"";
	const char *complaint = arena_string(&compilation->arena, compilation->err.message);
	const char *name = strstr(complaint, lead);
	struct error advice;

	if (!name || toolkit_check_header(name + strlen(lead), &advice))
		return false;
	error_format(&compilation->err, ERR_COMPILE, "%s; %s", complaint, advice.message);
	return true;
}

bool nvrtc_build(struct compilation *compilation, struct cuda_build *build)
{
	struct error *err = &compilation->err;

	if (!nvrtc_load(err))
		return false;

	nvrtcResult result = compile(compilation, build);
	if (result == NVRTC_SUCCESS)
		return true;
	compilation_fail_with_log(compilation);
	if (!*err->message)
		error_format(err, ERR_COMPILE, "NVRTC: %s", nvrtc.nvrtcGetErrorString(result));
	build->needs_nvcc = !advise_on_missing_header(compilation) && may_suit_nvcc(compilation);
	build->blames_entries = strstr(err->message, "__nv_name_map") ||
	                        result == NVRTC_ERROR_NAME_EXPRESSION_NOT_VALID;
	return false;
}

void nvrtc_explain_target(struct compilation *compilation)
{
	const struct compile_request *request = &compilation->request;
	struct error ignored;
	int count = 0;

	if (!nvrtc_load(&ignored) || nvrtc.nvrtcGetNumSupportedArchs(&count) != NVRTC_SUCCESS ||
	    count < 1)
		return;

	int *targets = ARENA_NEW(&compilation->arena, int, count);
	nvrtc.nvrtcGetSupportedArchs(targets);
	for (int i = 0; i < count; i++)
		if (targets[i] == (int)request->target)
			return;
	error_format(&compilation->err, ERR_COMPILE,
	             "NVRTC %d.%d cannot compile for %s (sm_%u): its architectures are sm_%d to "
	             "sm_%d; give the daemon %s CUDA toolkit, or send a cubin",
	             nvrtc_version() / 100, nvrtc_version() % 100,
	             request->device && *request->device ? request->device : "this card",
	             request->target, targets[0], targets[count - 1],
	             (int)request->target < targets[0] ? "an older" : "a newer");
}
