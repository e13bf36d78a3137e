/* All runners. A user has one for each device and API, and beside those in use waits a warm
 * spare, because a new one takes hundreds of milliseconds and faults are common. */
#pragma once

#include "daemon/children/runner.h"

struct runners {
	struct supervisor *supervisor;
	const struct runner_events *events;
	struct runner *list; /* killed ones too, until they are reaped */
};

/* The user's runner, which may still be opening. */
struct runner *runners_get(struct runners *runners, struct device *device, enum api api, uid_t uid,
                           struct error *err);
/* Makes sure that a spare stands behind this runner. */
void runners_keep_spare(struct runners *runners, struct runner *runner);
/* Whether a runner must stay, however long it has been idle. */
bool runners_need(const struct runners *runners, const struct runner *runner);

void runners_close(struct runners *runners);
