#include "daemon/compiler/compilation.h"

#define MAX_LOG_BYTES (64 * KIB)

static bool run_compiler(struct compilation *compilation)
{
	switch (compilation->request.kernel.language) {
	case LANGUAGE_GLSL:
		return compile_glsl(compilation);
	case LANGUAGE_HLSL:
		return compile_hlsl(compilation);
	case LANGUAGE_SPIRV:
		return compile_spirv(compilation);
	default:
#ifdef HAVE_CUDA
		return compile_cuda(compilation);
#else
		return error_set(&compilation->err, ERR_UNSUPPORTED,
		                 "this gpud was built without CUDA");
#endif
	}
}

bool compilation_run(struct compilation *compilation)
{
	bool ok = run_compiler(compilation);

	if (compilation->log.size > MAX_LOG_BYTES) {
		compilation->log.size = MAX_LOG_BYTES;
		bytes_append_string(&compilation->log, "\n[the log is cut here]\n");
	}
	compilation->program.log = bytes_string(&compilation->log);
	return ok;
}

void compilation_free(struct compilation *compilation)
{
	arena_free(&compilation->arena);
	bytes_free(&compilation->log);
}
