#include "client/gpuctl/session.h"

#include <libgen.h>
#include <stdlib.h>

#include "client/gpuctl/show.h"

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

int session_ask(const struct options *options, const char *method, const cJSON *params,
                void (*show_result)(const cJSON *result))
{
	struct client client;
	struct error err;

	if (!session_open(&client, options, &err))
		return show_own_error(options, NULL, &err);
	cJSON *reply = client_call(&client, method, params, &err);
	client_close(&client);
	if (!reply)
		return show_own_error(options, NULL, &err);

	int status = show_reply(options, NULL, reply, show_result);
	cJSON_Delete(reply);
	return status;
}
