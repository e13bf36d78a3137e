#include "client/gpuctl/session.h"

#include <libgen.h>
#include <stdlib.h>

#include "client/gpuctl/show.h"

struct gpud *session_open(const struct options *options)
{
	if (!options->values[OPTION_PRIVATE])
		return gpud_connect(options->values[OPTION_SOCKET]);

	/* The daemon of this same build, wherever that was put. */
	char *self = realpath("/proc/self/exe", NULL);
	char *daemon = self ? string_format("%s/gpud", dirname(self)) : NULL;
	struct gpud *gpud = gpud_start(daemon);
	free(daemon);
	free(self);
	return gpud;
}

int session_ask(const struct options *options, const char *method, const cJSON *params,
                void (*show_result)(const cJSON *result))
{
	struct gpud *gpud = session_open(options);
	struct gpud_reply *reply = gpud_wait(gpud, connection_send(gpud, method, params));

	gpud_close(gpud);
	int status = show_reply(options, NULL, reply->json, show_result);
	gpud_reply_free(reply);
	return status;
}
