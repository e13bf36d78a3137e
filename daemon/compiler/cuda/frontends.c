/* CUDA C++ goes through NVRTC, which is quick, or else through nvcc, which takes host code. */
#include "daemon/compiler/cuda/build.h"

/* C++ cannot ask whether a struct's members can be bound: an anonymous union is an error. */
static bool build_with(bool (*compiler)(struct compilation *, struct cuda_build *),
                       struct compilation *compilation, struct cuda_build *build)
{
	build->omits_members = false;
	if (compiler(compilation, build))
		return true;
	build->omits_members = probe_is_blamed(bytes_string(&compilation->log));
	return build->omits_members && compiler(compilation, build);
}

/* As in `[=] __device__ (int i)`. */
static bool shows_lambda(const char *text)
{
	for (const char *at = text; (at = strchr(at, ']'));) {
		at += 1 + strspn(at + 1, " \t\r\n");
		if (!strncmp(at, "__device__", strlen("__device__")) ||
		    !strncmp(at, "__host__", strlen("__host__")))
			return true;
	}
	return strstr(text, "__CUDACC_EXTENDED_LAMBDA__");
}

/* Two of nvcc's modes are only for code that needs them. Relocatable code can run slower, and
 * extended lambdas add a quarter to a compile. They also include <functional>, which code may rely
 * on. Returns whether the log asks for one more. */
static bool widen(struct cuda_source *source, const char *log)
{
	if (!source->is_relocatable && strstr(log, "requires separate compilation"))
		return source->is_relocatable = true;
	if (!source->has_lambdas && (strstr(log, "lambda") || strstr(log, "std")))
		return source->has_lambdas = true;
	return false;
}

static bool build_with_nvcc(struct compilation *compilation, struct cuda_build *build)
{
	const struct kernel_spec *kernel = &compilation->request.kernel;
	struct cuda_source *source = build->source;

	source->has_lambdas |= shows_lambda(kernel->code.data);
	for (size_t i = 0; i < kernel->n_headers; i++)
		source->has_lambdas |= shows_lambda(kernel->headers[i].text);
	while (!build_with(nvcc_build, compilation, build))
		if (strstr(compilation->err.message, NVCC_MISSING) ||
		    !widen(source, bytes_string(&compilation->log)))
			return false;
	return true;
}

bool build_source(struct compilation *compilation, struct cuda_build *build)
{
	struct cuda_source *source = build->source;

	if (!source->uses_nvcc && build_with(nvrtc_build, compilation, build))
		return true;
	if (!source->uses_nvcc && (build->blames_entries || !build->needs_nvcc))
		return false;
	source->uses_nvcc = true;
	return build_with_nvcc(compilation, build);
}
