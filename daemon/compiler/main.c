/* gpud-compiler: turns code into a binary and its signatures. It needs no GPU. */
#include <err.h>
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "daemon/compiler/compilation.h"
#include "daemon/compiler/memory_limit.h"
#include "daemon/confine/confine.h"
#include "daemon/ipc/child.h"
#include "protocol/wire.h"

static void serve(struct link *link, const char *folder, struct span request)
{
	struct compilation compilation = {.folder = folder};
	struct bytes reply = {0};

	if (!compile_request_decode(request, &compilation.arena, &compilation.request))
		abort();
	errno = 0;
	bool ok = compilation_run(&compilation);

	if (!ok && memory_limit_was_reached(compilation.program.log))
		_Exit(COMPILER_OUT_OF_MEMORY);
	wire_put_error(&reply, ok ? NULL : &compilation.err);
	wire_put_string(&reply, compilation.program.log);
	size_t program = wire_begin_span(&reply);
	if (ok)
		program_encode(&reply, &compilation.program);
	wire_end_span(&reply, program);
	wire_put_number(&reply, compilation.has_precompiled);
	child_send(link, MESSAGE_COMPILED, bytes_span(&reply));
	bytes_free(&reply);
	compilation_free(&compilation);
}

/* The daemon has died, and nvcc's processes must not outlive it either. */
static void end_process_group(UNUSED int signal)
{
	kill(0, SIGKILL);
}

/* The arguments are an empty folder, which the daemon removes afterwards, and a limit on memory. */
int main(int argc, char **argv)
{
	struct link *link = child_start(SIGHUP);
	char folder[PATH_MAX];
	struct message message;
	struct error err;

	/* The tools run inside the folder, so a relative path would mislead them. */
	if (argc != 3 || !realpath(argv[1], folder) || setenv("TMPDIR", folder, true))
		return EXIT_FAILURE;
	/* With 13 MB of CuTe's headers, faulting memory in anew was a fifth of each recompile. */
	mallopt(M_MMAP_THRESHOLD, 32 * MIB);
	mallopt(M_TRIM_THRESHOLD, 128 * MIB);
	/* After a missing or old #version, glslang prints all its built-ins. */
	if (!freopen("/dev/null", "w", stdout))
		return EXIT_FAILURE;
	signal(SIGHUP, end_process_group);
	memory_limit_impose(strtoull(argv[2], NULL, 10));
	if (!confine_self(ROLE_COMPILER, folder, &err))
		errx(EXIT_FAILURE, "%s", err.message);
	while (child_receive(link, -1, &message) == CHILD_MESSAGE)
		serve(link, folder, message.body);
	/* The daemon has gone, and a leak checker could not work in here. */
	_Exit(EXIT_SUCCESS);
}
