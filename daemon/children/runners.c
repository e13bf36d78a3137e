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

static bool is_taken(const struct runner *runner)
{
	return runner->kept || (runner->is_reserved && runner->busy_slots);
}

/* The connection's own runner, or else one of the user's that will do. */
static struct runner *find_users(const struct runners *runners, const struct runner_wish *wish,
                                 size_t *n_taken)
{
	struct runner *free_one = NULL;
	struct runner *runner;

	*n_taken = 0;
	DL_FOREACH (runners->list, runner) {
		if (!serves(runner, wish->device, wish->api) || !runner->has_user ||
		    runner->uid != wish->uid || runner->is_isolated != wish->isolates)
			continue;
		if (is_taken(runner) && runner->connection == wish->connection)
			return runner;
		if (is_taken(runner))
			++*n_taken;
		else if (!free_one)
			free_one = runner;
	}
	return free_one;
}

struct runner *runners_get(struct runners *runners, const struct runner_wish *wish,
                           struct error *err)
{
	size_t n_taken;
	struct runner *runner = find_users(runners, wish, &n_taken);

	if (wish->keeps && !(runner && is_taken(runner)) && n_taken >= runners->limits->keepers) {
		error_format(err, ERR_BUSY,
		             "%zu of your connections keep buffers on this device already (the "
		             "limit `keepers`)",
		             n_taken);
		return NULL;
	}
	if (!runner)
		runner = find_spare(runners, wish->device, wish->api);
	if (!runner)
		runner = open_spare(runners, wish->device, wish->api, err);
	if (runner) {
		runner->has_user = true;
		runner->uid = wish->uid;
		runner->is_isolated = wish->isolates;
	}
	return runner;
}

bool runner_admit(struct runner *runner, const struct runner_wish *wish)
{
	if (is_taken(runner))
		return true;
	/* Other connections' jobs leave first, so that none is still there to lose the buffers. */
	if ((wish->keeps || wish->isolates) && runner->busy_slots)
		return false;
	runner->is_reserved = wish->keeps;
	runner->connection = wish->connection;
	return true;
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
		return runner->busy_slots || runner->kept;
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
