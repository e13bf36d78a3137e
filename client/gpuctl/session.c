#include "client/gpuctl/session.h"

#include <libgen.h>
#include <stdlib.h>

bool session_open(struct client *client, const struct options *options, struct error *err)
{
	if (!options->values[OPTION_PRIVATE])
		return client_connect(client, options->values[OPTION_SOCKET], err);

	/* The daemon of this same build, wherever that was put. */
	char *self = realpath("/proc/self/exe", NULL);
	char *daemon = self ? string_format("%s/gpud", dirname(self)) : string_copy("gpud");
	bool ok = client_start_daemon(client, daemon, err);
	free(daemon);
	free(self);
	return ok;
}
