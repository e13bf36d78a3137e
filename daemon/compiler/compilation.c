#include "daemon/compiler/compilation.h"

#define MAX_LOG_BYTES (64 * KIB)

/* ptxas pads its words, and ends with a line about "errors" that names none of them. */
static const char *find_first_error(const char *log)
{
	static const char *const marks[] = {"error: ", "error   : ", "fatal   : ", "error"};
	/* An unknown type in a kernel's first parameter is reported after its consequences. */
	const char *found = strstr(log, "attribute \"__global__\" does not apply")
	                            ? strstr(log, "error: identifier")
	                            : NULL;

	for (size_t i = 0; !found && i < ARRAY_LENGTH(marks); i++)
		found = strstr(log, marks[i]);
	return found ?: log;
}

bool compilation_fail_with_log(struct compilation *compilation)
{
	const char *log = bytes_string(&compilation->log);
	const char *line = find_first_error(log);

	while (line > log && line[-1] != '\n')
		line--;
	return error_set(&compilation->err, ERR_COMPILE, "%.*s", (int)strcspn(line, "\n"), line);
}

static bool run_compiler(struct compilation *compilation)
{
	switch (compilation->request.kernel.language) {
	case LANGUAGE_GLSL:
		return compile_glsl(compilation);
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
