/* A pool of compiler processes, one a core and at least one a user. Each serves one user for life.
 * A compiler that has precompiled headers gets the next edit of that code, and waits longer for it.
 */
#pragma once

#include "daemon/children/supervisor.h"
#include "daemon/loop/tasks.h"
#include "protocol/limits.h"

struct compile_task {
	uid_t uid;
	uint64_t affinity;   /* from compile_request_affinity() */
	struct span request; /* encoded, and borrowed until the task is done or cancelled */
	/* Never called from within compilers_submit(). After success, `err` is NULL. */
	void (*done)(struct compile_task *task, const struct error *err, const char *log,
	             struct span program);
	struct compiler *compiler; /* NULL while it waits */
	struct compile_task *prev, *next;
};

struct compilers {
	struct supervisor *supervisor;
	struct tasks *tasks;
	struct task assign;
	const struct limits *limits;
	size_t capacity;
	struct compiler *list;
	struct compile_task *waiting;
};

void compilers_init(struct compilers *compilers, struct supervisor *supervisor, struct tasks *tasks,
                    const struct limits *limits);
/* Cancel the tasks first. */
void compilers_close(struct compilers *compilers);

void compilers_submit(struct compilers *compilers, struct compile_task *task);
void compilers_cancel(struct compilers *compilers, struct compile_task *task);
