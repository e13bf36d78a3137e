/* The daemon's side of one runner process: its state, its window, and what it has been sent. */
#pragma once

#include "daemon/children/programs.h"
#include "daemon/ipc/device_info.h"
#include "daemon/ipc/outcome.h"
#include "daemon/ipc/plan.h"

enum runner_state {
	RUNNER_LISTING, /* started to find the devices */
	RUNNER_LISTED,  /* and can still open one of them */
	RUNNER_OPENING,
	RUNNER_READY,
	RUNNER_KILLED,
	RUNNER_N_STATES
};

struct runner {
	struct runners *pool;
	struct child *child;
	enum runner_state state;
	enum api api;
	struct runner_group *group; /* NULL until it is told to open a device */
	bool has_user;              /* until then it is a spare */
	uid_t uid;
	bool has_spare; /* one was started for it; a spare that fails is not tried again */
	/* While it has kept buffers, or jobs that will keep some, it serves one connection. */
	struct runner_hold *holds;
	bool is_reserved;
	bool is_isolated; /* it runs one job and no other */
	uint64_t connection;
	uint64_t serves_since; /* its user. This and the next are by the loop's clock, in ms */
	uint64_t used_at;
	uv_timer_t timer; /* for a start that hangs, and for retirement */

	uint64_t n_offers;
	unsigned next_slot;
	unsigned n_busy_slots;
	uint64_t n_failures;
	uint64_t plan; /* the id of the last one sent */
	struct known *descriptors;
	struct known *programs;
	struct known *programs_by_use; /* least recent first */
	struct runner *prev, *next;
};

/* Something that lives in a runner, and is lost with it. */
struct runner_hold {
	struct runner *runner;
	void (*lost)(struct runner_hold *hold); /* must call runner_release() */
	struct runner_hold *prev, *next;
};

/* None of these is called from within a call on a runner, runner_poll() aside. */
struct runner_events {
	/* After success, `err` is NULL. */
	void (*opened)(struct runner *runner, const struct error *err);
	/* Returns false if the outcome makes no sense. */
	bool (*outcome)(struct runner *runner, const struct outcome *outcome);
	void (*needs_memory)(struct runner *runner, bool has_asked_before);
	/* A ready runner ended without being asked to. */
	void (*died)(struct runner *runner, const struct error *err);
	/* It is gone or, with an error, should long have been; then this comes again. */
	void (*reaped)(struct runner *runner, const struct error *err);
};

/* The runners of one device report to whoever embeds this. */
struct runner_group {
	const uint8_t *uuid;
	const struct runner_events *events;
};

/* All runners. */
struct runners {
	struct supervisor *supervisor;
	const struct limits *limits;
	/* A runner has found its API's devices or, with `err`, cannot run those it found. */
	void (*listed)(struct runners *runners, enum api api, const struct device_info *devices,
	               size_t count, const struct error *err);
	struct runner *list; /* killed ones too, until they are reaped */
	uint64_t last_id;    /* of the regions and kept buffers that they know */
};

struct runner *runner_start(struct runners *pool, enum api api, struct error *err);
void runner_open(struct runner *runner, struct runner_group *group);
/* The runner is freed once it has been reaped. */
void runner_kill(struct runner *runner);
void runner_poll(struct runner *runner);

static inline bool runner_serves(const struct runner *runner, const struct runner_group *group,
                                 enum api api)
{
	return runner->state != RUNNER_KILLED && runner->group == group && runner->api == api;
}

static inline struct window *runner_window(const struct runner *runner)
{
	return child_link(runner->child)->window;
}

void runner_hold(struct runner *runner, struct runner_hold *hold);
/* Tells the runner to free the kept buffer with this id. */
void runner_forget_kept(struct runner *runner, uint64_t id);
/* The same, for one that has a hold. */
void runner_release(struct runner_hold *hold, uint64_t id);

/* What a runner must be sent before it can use a region or a read-only kept buffer. */
struct descriptor {
	enum message_type type; /* MESSAGE_SHARED, or that of a kind of region */
	uint64_t id;
	int fd;
	uint64_t size; /* of a device region */
};

/* Call these for all that the run which is offered next will use. */
void runner_provide_program(struct runner *runner, const struct cached_program *program);
bool runner_has_descriptor(const struct runner *runner, uint64_t id);
bool runner_provide_descriptor(struct runner *runner, struct descriptor descriptor,
                               struct error *err);
/* For any runner, whether or not it has the descriptor. */
void runner_forget_descriptor(struct runner *runner, uint64_t id);
void runner_trim(struct runner *runner);

bool runner_has_room(const struct runner *runner);
/* Gives the run its ticket, which ends with an outcome or a withdrawal. The plan and the run's
 * data are only lent; see child_lend(). */
void runner_offer(struct runner *runner, uint64_t plan_id, struct span plan, struct plan_run *run);
/* For the last ticket on offer. Returns false if its run has started. */
bool runner_withdraw(struct runner *runner, uint64_t ticket);
