#include <err.h>
#include <signal.h>

#include "daemon/log.h"
#include "daemon/server/server.h"

int main(int argc, char **argv)
{
	struct options options;
	struct error error;

	options_parse(&options, argc, argv);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (options.is_private)
		log_silence();

	bool ok = server_run(&options, &error);
	if (!ok)
		warnx("%s", error.message);
	options_free(&options);
	return ok ? 0 : error_exit_status(error.kind);
}
