#include "daemon/children/runners.h"

#include <utlist.h>

#include "daemon/log.h"

static bool serves(const struct runner *runner, const struct device *device, enum api api)
{
	return runner->state != RUNNER_KILLED && runner->device == device && runner->api == api;
}

static struct runner *find_spare(const struct runners *runners, const struct device *device,
                                 enum api api)
{
	struct runner *runner;

	DL_FOREACH (runners->list, runner)
		if (serves(runner, device, api) && !runner->has_user)
			return runner;
	return NULL;
}

/* The runner that listed the devices has already paid for the driver's start. */
static struct runner *open_spare(struct runners *runners, struct device *device, enum api api,
                                 struct error *err)
{
	struct runner *runner = runners->list;

	while (runner && !(runner->state == RUNNER_LISTED && runner->api == api))
		runner = runner->next;
	if (!runner)
		runner = runner_start(runners, api, err);
	if (runner)
		runner_open(runner, device);
	return runner;
}

struct runner *runners_get(struct runners *runners, struct device *device, enum api api, uid_t uid,
                           struct error *err)
{
	struct runner *runner;

	DL_FOREACH (runners->list, runner)
		if (serves(runner, device, api) && runner->has_user && runner->uid == uid)
			return runner;

	runner = find_spare(runners, device, api);
	if (!runner)
		runner = open_spare(runners, device, api, err);
	if (runner) {
		runner->has_user = true;
		runner->uid = uid;
	}
	return runner;
}

void runners_keep_spare(struct runners *runners, struct runner *runner)
{
	struct error err;

	runner->has_spare = true;
	if (!find_spare(runners, runner->device, runner->api) &&
	    !open_spare(runners, runner->device, runner->api, &err))
		log_event("no spare runner: %s", err.message);
}

bool runners_need(const struct runners *runners, const struct runner *runner)
{
	const struct runner *other;

	if (runner->has_user)
		return runner->busy_slots;
	DL_FOREACH (runners->list, other)
		if (serves(other, runner->device, runner->api) && other->has_user)
			return true;
	return false;
}

void runners_close(struct runners *runners)
{
	struct runner *runner;

	DL_FOREACH (runners->list, runner)
		runner_kill(runner);
}
