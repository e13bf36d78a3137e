/* gpud-compiler: turns code into a binary and its signatures. It needs no GPU. */
#include <stdlib.h>

#include "daemon/compiler/compilation.h"
#include "daemon/ipc/child.h"
#include "daemon/ipc/wire.h"

static void serve(struct link *link, struct span request)
{
	struct compilation compilation = {0};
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

int main(void)
{
	struct link *link = child_start();
	struct message message;

	while (child_receive(link, -1, &message) == CHILD_MESSAGE)
		serve(link, message.body);
	link_destroy(link);
	return EXIT_SUCCESS;
}
