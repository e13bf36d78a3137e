/* Sends a job the quickest way that there is. One that has been seen before is prepared, and then
 * goes as a frame. If the daemon refuses any of that, it goes whole. Call these with the
 * connection's lock. */
#pragma once

#include "client/lib/engine.h"

enum dispatch {
	DISPATCH_READY,
	DISPATCH_AWAITS_REPLY, /* to a request that it has made */
	DISPATCH_AWAITS_ROOM,  /* in the channel, of which nothing tells */
};

/* Returns DISPATCH_READY with the job's frame in the connection's `frame`, or with that empty. */
enum dispatch dispatch_prepare(struct gpud_job *job);
/* Follows at once. Returns the request's id. */
uint64_t dispatch_send(struct gpud_job *job, struct receiver receiver);
/* Asks whether the daemon would accept the job. */
void dispatch_check(struct gpud_job *job);
