/* All runners. A user has one for each device and API, and beside those in use waits a warm
 * spare, because a new one takes hundreds of milliseconds and faults are common.
 * A connection that keeps buffers has one to itself. */
#pragma once

#include "daemon/children/runner.h"

struct runners {
	struct supervisor *supervisor;
	const struct runner_events *events;
	const struct limits *limits;
	struct runner *list; /* killed ones too, until they are reaped */
};

struct runner_wish {
	struct device *device;
	enum api api;
	uid_t uid;
	uint64_t connection;
	bool isolates;
	bool keeps; /* then no other connection's fault may reach the runner */
};

/* The runner for a job, which may still be opening. It is NULL while there is no room for another,
 * until one on the device has opened or has finished its jobs. */
bool runners_get(struct runners *runners, const struct runner_wish *wish, struct runner **runner,
                 struct error *err);
/* Call just before an offer to the runner that runners_get() gave. False if the job must wait. */
bool runner_admit(struct runner *runner, const struct runner_wish *wish);
/* Makes sure that a spare stands behind this runner. */
void runners_keep_spare(struct runners *runners, struct runner *runner);
/* Whether a runner must stay, however long it has been idle. */
bool runners_need(const struct runners *runners, const struct runner *runner);
size_t runners_count(const struct runners *runners, uid_t uid);

void runners_close(struct runners *runners);
