/* One run of a job, from its request to its reply. It lives in its call's arena, and ends with it.
 * run.c makes every move between its states; the other files here only work on what it holds. */
#pragma once

#include "daemon/jobs/core.h"
#include "daemon/schedule/scheduler.h"

enum run_state {
	RUN_WAITING,
	RUN_STAMPING,
	RUN_PLACING,
	RUN_PREPARING,
	RUN_SCHEDULED,
	RUN_FAILING,
	RUN_ENDED,
	RUN_N_STATES
};

struct run {
	uint64_t id;
	enum run_state state;
	struct call *call;

	struct parsed *parsed;
	struct handle *handle; /* NULL for `submit` */
	bool is_check;         /* it succeeds where it would be scheduled */
	bool is_parsed;        /* else `parsed` is only as much as could be read */
	struct values values;
	struct prepared *prepared;
	const struct job_spec
	        *spec; /* the prepared job's, or until there is one the parsed job's */
	struct preparation preparation;

	struct run_buffer *buffers; /* for those of the parsed job */
	struct unstamped *unstamped;
	bool needs_grant;           /* it was admitted, but could not go ahead of its turn */
	struct device *kept_device; /* of the kept buffers that it takes */
	enum api api;
	uint64_t region_bytes;
	struct device *device;
	struct booking booking;
	struct task place_again;

	struct error *failure; /* that it will end with, unless it is running and succeeds */
	const char *log;
	bool has_launched;
	bool may_have_written_const; /* see struct outcome */
	int exported_fd;             /* from its success until its reply */
	uint64_t step;               /* that failed, or NOWHERE */
	const struct outcome *outcome;
	struct bytes outcome_message; /* that it points into, while a thread prints it */

	uint64_t received_at;
	uint64_t queued_at;
	struct run *prev, *next;
};

/* The kept buffer that the run exports, or NULL. */
static inline const struct buffer_spec *run_exported(const struct run *run)
{
	return run->spec->n_buffers && run->spec->buffers->is_exported ? run->spec->buffers : NULL;
}

static inline struct name *run_find(const struct run *run, enum name_kind kind,
                                    const struct named_data *data)
{
	return names_find(&run->call->connection->names, kind, data->name);
}
