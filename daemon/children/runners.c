#include "daemon/children/runners.h"

#include <inttypes.h>
#include <utlist.h>

#include "daemon/loop/log.h"

/* With more users than runners, these keep the turns slow enough that work gets done. A driver
 * starts about 14 processes a second, however many try at once. */
enum {
	IDLE_MS = 100,    /* a runner that was used longer ago gives way */
	TENURE_MS = 1000, /* any other has its place for this long */
	MAX_OPENING = 4,  /* in the places of others */
};

static struct runner *find_spare(const struct runners *runners, const struct runner_group *group,
                                 enum api api)
{
	struct runner *runner;

	DL_FOREACH (runners->list, runner)
		if (runner_serves(runner, group, api) && !runner->has_user)
			return runner;
	return NULL;
}

/* The runner that listed the devices has already paid for the driver's start. */
static struct runner *open_spare(struct runners *runners, struct runner_group *group, enum api api,
                                 struct error *err)
{
	struct runner *runner = runners->list;

	while (runner && !(runner->state == RUNNER_LISTED && runner->api == api))
		runner = runner->next;
	if (!runner)
		runner = runner_start(runners, api, err);
	if (runner)
		runner_open(runner, group);
	return runner;
}

static bool is_taken(const struct runner *runner)
{
	return runner->holds || (runner->is_reserved && runner->n_busy_slots);
}

static bool is_dispensable(const struct runner *runner)
{
	return runner->state == RUNNER_READY && !runner->n_busy_slots && !runner->holds;
}

/* Some of the runners on one device. */
struct tally {
	uint64_t count;
	uint64_t n_taken;
	uint64_t n_opening;
	/* Among those that have nothing to lose. */
	struct runner *stalest;
	struct runner *oldest;
};

static bool is_of_user(const struct runner *runner, uid_t uid)
{
	return runner->state != RUNNER_KILLED && runner->has_user && runner->uid == uid;
}

/* With no `uid`, everybody's and the spares. */
static struct tally take_tally(const struct runners *runners, const struct runner_group *group,
                               const uid_t *uid)
{
	struct tally tally = {0};
	struct runner *runner;

	DL_FOREACH (runners->list, runner) {
		if (!runner_serves(runner, group, runner->api) ||
		    (uid && !is_of_user(runner, *uid)))
			continue;
		tally.count++;
		tally.n_taken += is_taken(runner);
		tally.n_opening += runner->state == RUNNER_OPENING;
		if (!is_dispensable(runner))
			continue;
		if (!tally.stalest || runner->used_at < tally.stalest->used_at)
			tally.stalest = runner;
		if (!tally.oldest || runner->serves_since < tally.oldest->serves_since)
			tally.oldest = runner;
	}
	return tally;
}

/* The connection's own runner, or else one of the user's that will do. */
static struct runner *find_users(const struct runners *runners,
                                 const struct runner_request *request)
{
	struct runner *free_one = NULL;
	struct runner *runner;

	DL_FOREACH (runners->list, runner) {
		if (!runner_serves(runner, request->group, request->api) ||
		    !is_of_user(runner, request->uid) || runner->is_isolated != request->isolates)
			continue;
		if (is_taken(runner) && runner->connection == request->connection)
			return runner;
		if (!is_taken(runner) && !free_one)
			free_one = runner;
	}
	return free_one;
}

/* Keepers never give way, so a quarter of the device's runners is left to other jobs. */
static bool may_keep(const struct runners *runners, const struct runner_request *request,
                     struct error *err)
{
	const struct limits *limits = runners->limits;
	uint64_t own = take_tally(runners, request->group, &request->uid).n_taken;
	uint64_t all = take_tally(runners, request->group, NULL).n_taken;

	if (own >= limits->keepers)
		return error_set(err, ERR_BUSY,
		                 "%" PRIu64 " of your connections keep buffers on this device "
		                 "already (the limit `keepers`)",
		                 own);
	return all < limits->device_runners * 3 / 4 ||
	       error_set(err, ERR_BUSY,
	                 "%" PRIu64 " connections keep buffers on this device already (three "
	                 "quarters of the limit `device_runners`)",
	                 all);
}

/* The runner that gives its place to another user, or NULL if none does yet. */
static struct runner *choose_leaver(const struct runners *runners, struct tally all)
{
	uint64_t now = uv_now(runners->supervisor->loop);

	if (!all.stalest || all.n_opening >= MAX_OPENING)
		return NULL;
	if (!all.stalest->has_user || now - all.stalest->used_at >= IDLE_MS)
		return all.stalest;
	return now - all.oldest->serves_since >= TENURE_MS ? all.oldest : NULL;
}

bool runner_must_give_way(const struct runner *runner)
{
	uint64_t now = uv_now(runner->pool->supervisor->loop);

	if (runner->holds || now - runner->serves_since < TENURE_MS)
		return false;

	struct tally all = take_tally(runner->pool, runner->group, NULL);
	return !all.stalest && all.n_opening < MAX_OPENING;
}

/* Retires `leaver` if that is needed. Returns whether one more fits. */
static bool make_room(uint64_t count, uint64_t limit, struct runner *leaver)
{
	if (count >= limit && leaver)
		runner_kill(leaver);
	return count < limit || leaver;
}

static bool make_room_on_device(const struct runners *runners, const struct runner_group *group)
{
	struct tally all = take_tally(runners, group, NULL);

	return make_room(all.count, runners->limits->device_runners, choose_leaver(runners, all));
}

/* On an exclusive device, even a killed runner is in the way until it has been reaped. */
static const struct runner *find_occupant(const struct runners *runners,
                                          const struct runner_request *request)
{
	const struct runner *runner;

	DL_FOREACH (request->is_exclusive ? runners->list : NULL, runner)
		if (runner->group == request->group && runner->api == request->api)
			return runner;
	return NULL;
}

static bool await_departure(const struct runners *runners, const struct runner *occupant,
                            struct error *err)
{
	struct runner *leaver = choose_leaver(runners, take_tally(runners, occupant->group, NULL));

	if (occupant->holds)
		return error_set(err, ERR_BUSY,
		                 "the card is in exclusive-process mode, and its one process keeps "
		                 "buffers, so it cannot make way for this job's");
	if (leaver && occupant->state != RUNNER_KILLED)
		runner_kill(leaver);
	return true;
}

static bool add_runner(struct runners *runners, const struct runner_request *request,
                       struct runner **runner, struct error *err)
{
	const struct limits *limits = runners->limits;
	struct tally own = take_tally(runners, request->group, &request->uid);
	const struct runner *occupant = find_occupant(runners, request);

	if (occupant)
		return await_departure(runners, occupant, err);
	if (own.n_taken >= limits->runners)
		return error_set(err, ERR_BUSY,
		                 "all your %" PRIu64 " processes on this device keep buffers for "
		                 "other connections (the limit `runners`)",
		                 own.n_taken);
	if (!make_room(own.count, limits->runners, own.stalest))
		return true;
	*runner = find_spare(runners, request->group, request->api);
	if (!*runner && !make_room_on_device(runners, request->group))
		return true;
	if (!*runner && !(*runner = open_spare(runners, request->group, request->api, err)))
		return false;
	(*runner)->has_user = true;
	(*runner)->serves_since = (*runner)->used_at = uv_now(runners->supervisor->loop);
	(*runner)->uid = request->uid;
	(*runner)->is_isolated = request->isolates;
	return true;
}

bool runners_get(struct runners *runners, const struct runner_request *request,
                 struct runner **runner, struct error *err)
{
	*runner = find_users(runners, request);
	if (request->keeps && !(*runner && is_taken(*runner)) && !may_keep(runners, request, err))
		return false;
	return *runner || add_runner(runners, request, runner, err);
}

bool runner_admit(struct runner *runner, const struct runner_request *request)
{
	if (is_taken(runner))
		return true;
	/* Other connections' jobs leave first, so that none is still there to lose the buffers. */
	if ((request->keeps || request->isolates) && runner->n_busy_slots)
		return false;
	runner->is_reserved = request->keeps;
	runner->connection = request->connection;
	return true;
}

void runners_keep_spare(struct runners *runners, struct runner *runner)
{
	struct error err;

	runner->has_spare = true;
	if (!find_spare(runners, runner->group, runner->api) &&
	    take_tally(runners, runner->group, NULL).count < runners->limits->device_runners &&
	    !open_spare(runners, runner->group, runner->api, &err))
		log_event("no spare runner: %s", err.message);
}

void runners_yield_memory(struct runners *runners, const struct runner *needy, bool retires)
{
	uint64_t now = uv_now(runners->supervisor->loop);
	struct runner *runner;

	DL_FOREACH (runners->list, runner) {
		if (runner == needy || runner->group != needy->group ||
		    runner->state != RUNNER_READY)
			continue;
		if (retires && runner->has_user && is_dispensable(runner) &&
		    now - runner->used_at > TENURE_MS)
			runner_kill(runner);
		else
			runner_trim(runner);
	}
}

void runners_forget_descriptor(struct runners *runners, uint64_t id)
{
	struct runner *runner;

	DL_FOREACH (runners->list, runner)
		runner_forget_descriptor(runner, id);
}

size_t runners_count(const struct runners *runners, uid_t uid)
{
	const struct runner *runner;
	size_t count = 0;

	DL_FOREACH (runners->list, runner)
		count += is_of_user(runner, uid);
	return count;
}

void runners_close(struct runners *runners)
{
	struct runner *runner;

	DL_FOREACH (runners->list, runner)
		runner_kill(runner);
}
