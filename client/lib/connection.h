/* A connection from the inside: it pairs requests with replies, and once it has failed it
 * answers them itself. */
#pragma once

#include "client/lib/client.h"
#include "client/lib/inputs.h"
#include "client/lib/reply.h"
#include "client/lib/staging.h"

struct gpud {
	struct client client;
	bool has_failed;
	struct error failure;
	/* Tables by id, each in the order of entry. */
	struct gpud_reply *awaited;
	struct gpud_reply *arrived;
	uint64_t n_errors;                 /* that have arrived */
	struct gpud_reply *untaken_errors; /* oldest first */
	struct inputs inputs;
	struct staging staging;
};

/* gpud_send() for a tree, which may be NULL. */
uint64_t connection_send(struct gpud *gpud, const char *method, const cJSON *params);
/* Submits a job that needs nothing from earlier requests, so that no failure makes it `lost`. */
uint64_t connection_submit_independent(struct gpud *gpud, const cJSON *job);
uint64_t connection_detach(struct gpud *gpud, const char *region);
