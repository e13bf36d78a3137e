/* The daemon's side of one runner process: its state, its window and the programs that it has. */
#pragma once

#include "daemon/children/programs.h"
#include "daemon/ipc/outcome.h"
#include "daemon/schedule/devices.h"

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
	struct device *device; /* NULL until it is told to open one */
	bool has_user;         /* until then it is a spare */
	uid_t uid;
	bool has_spare; /* one was started for it; a spare that fails is not tried again */
	/* While it has kept buffers, or jobs that will keep some, it serves one connection. */
	struct kept *kept;
	bool is_reserved;
	bool is_isolated; /* it runs one job and no other */
	uint64_t connection;
	struct job *mourner; /* answered when the runner has been reaped */
	uint64_t stopped_at; /* when it was killed in the middle of a job, or 0 */
	uint64_t used_at;
	uv_timer_t timer; /* for a start that hangs, and for retirement */

	uint64_t n_tickets;
	unsigned busy_slots;
	struct known *regions;
	struct known *programs;
	struct known *programs_by_use; /* least recent first */
	struct runner *prev, *next;
};

/* Only `killed` is called from within a call on a runner, runner_poll() aside. */
struct runner_events {
	/* After success, `err` is NULL. */
	void (*listed)(struct runner *runner, const struct device_info *devices, size_t count,
	               const struct error *err);
	void (*opened)(struct runner *runner, const struct error *err);
	/* Returns false if the outcome makes no sense. */
	bool (*outcome)(struct runner *runner, const struct outcome *outcome);
	/* A ready runner ended without being asked to. */
	void (*died)(struct runner *runner, const struct error *err);
	void (*killed)(struct runner *runner);
	/* It is gone or, with an error, should long have been; then this comes again. */
	void (*reaped)(struct runner *runner, const struct error *err);
};

struct runner *runner_start(struct runners *pool, enum api api, struct error *err);
void runner_open(struct runner *runner, struct device *device);
/* The runner is freed once it has been reaped. */
void runner_kill(struct runner *runner);
void runner_poll(struct runner *runner);

/* What the running job has moved to and from regions. */
uint64_t runner_bytes_moved(const struct runner *runner);
uint64_t runner_timed_from(const struct runner *runner);

bool runner_has_room(const struct runner *runner);
/* Call for each program of the plan that is offered next. */
void runner_provide(struct runner *runner, const struct cached_program *program);
bool runner_has_region(const struct runner *runner, uint64_t id);
bool runner_provide_region(struct runner *runner, uint64_t id, int fd, bool can_pin,
                           struct error *err);
void runner_forget_region(struct runner *runner, uint64_t id);
void runner_forget_kept(struct runner *runner, uint64_t id);
/* Returns the plan's ticket, which ends with an outcome or a withdrawal. The plan is only lent;
 * see child_lend(). */
uint64_t runner_offer(struct runner *runner, struct span plan);
/* Returns false if the plan has started. */
bool runner_withdraw(struct runner *runner, uint64_t ticket);
