/* Which runner a job gets. A user has one for each device and API, and beside those in use waits a
 * warm spare, because a new one takes hundreds of milliseconds and faults are common.
 * A connection that keeps writable buffers has one to itself. */
#pragma once

#include "daemon/children/runner.h"

struct runner_request {
	struct runner_group *group;
	enum api api;
	uid_t uid;
	uint64_t connection;
	bool is_exclusive; /* the device admits one process of this API */
	bool isolates;
	bool keeps; /* then no other connection's fault may reach the runner */
};

/* The runner for a job, which may still be opening. It is NULL while there is no room for another.
 * Time alone can change that, so ask again soon. */
bool runners_get(struct runners *runners, const struct runner_request *request,
                 struct runner **runner, struct error *err);
/* Whether a job that got no runner can only get this busy one's place, once it has no more work. */
bool runner_must_give_way(const struct runner *runner);
/* Call just before an offer to the runner that runners_get() gave. False if the job must wait. */
bool runner_admit(struct runner *runner, const struct runner_request *request);
/* Makes sure that a spare stands behind this runner. */
void runners_keep_spare(struct runners *runners, struct runner *runner);
/* Has the device's other runners free their pools. If that was not enough, idle ones go too. */
void runners_yield_memory(struct runners *runners, const struct runner *needy, bool retires);
/* For a region or a read-only buffer that is gone. */
void runners_forget_descriptor(struct runners *runners, uint64_t id);
size_t runners_count(const struct runners *runners, uid_t uid);

void runners_close(struct runners *runners);
