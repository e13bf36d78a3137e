/* Picks the line of a compiler's log that says what is wrong. */
#include "daemon/compiler/compilation.h"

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

/* In the words of NVRTC, gcc, clang and shaderc. */
static bool lacks_header(const char *line)
{
	return strstr(line, "open source file") ||
	       (strstr(line, "fatal error: ") &&
	        (strstr(line, ": No such file") || strstr(line, "' file not found"))) ||
	       strstr(line, "is not among the kernel's `headers`");
}

bool compilation_fail_with_log(struct compilation *compilation)
{
	const char *log = bytes_string(&compilation->log);
	const char *line = find_first_error(log);

	while (line > log && line[-1] != '\n')
		line--;
	line = arena_copy(&compilation->arena, line, strcspn(line, "\n"));
	return error_set(&compilation->err, ERR_COMPILE, "%s%s", line,
	                 lacks_header(line) ? "; if the header is yours, add its folder to "
	                                      "`include_dirs`"
	                                    : "");
}
