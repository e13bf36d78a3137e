/* gpud-compiler: turns code into a binary and its signatures. It needs no GPU. */
#include <stdlib.h>

#include "daemon/compiler/compilation.h"
#include "daemon/ipc/child.h"
#include "daemon/ipc/wire.h"

static void serve(struct link *link, const char *folder, struct span request)
{
	struct compilation compilation = {.folder = folder};
	struct bytes reply = {0};

	if (!compile_request_decode(request, &compilation.arena, &compilation.request))
		abort();
	bool ok = compilation_run(&compilation);

	wire_put_error(&reply, ok ? NULL : &compilation.err);
	wire_put_string(&reply, compilation.program.log);
	size_t program = wire_begin_span(&reply);
	if (ok)
		program_encode(&reply, &compilation.program);
	wire_end_span(&reply, program);
	child_send(link, MESSAGE_COMPILED, bytes_span(&reply));
	bytes_free(&reply);
	compilation_free(&compilation);
}

/* The argument is an empty folder, which the daemon removes afterwards. */
int main(int argc, char **argv)
{
	struct link *link = child_start();
	struct message message;

	if (argc != 2 || setenv("TMPDIR", argv[1], true))
		return EXIT_FAILURE;
	while (child_receive(link, -1, &message) == CHILD_MESSAGE)
		serve(link, argv[1], message.body);
	link_destroy(link);
	return EXIT_SUCCESS;
}
