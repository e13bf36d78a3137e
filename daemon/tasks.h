/* Work put off until the loop is about to wait. Callbacks then never re-enter the module that
 * called them, and many causes, such as a burst of replies, share one effect. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct task {
	void (*run)(struct task *task);
	bool pending;
	struct task *prev, *next;
};

struct tasks {
	uv_prepare_t before_wait;
	struct task *pending;
};

void tasks_init(struct tasks *tasks, uv_loop_t *loop);
void tasks_close(struct tasks *tasks);

/* The last close of a large memfd takes tens of milliseconds. Takes -1 too. */
void close_off_loop(uv_loop_t *loop, int fd);

/* Both do nothing if there is nothing to do. */
void task_schedule(struct tasks *tasks, struct task *task);
void task_cancel(struct tasks *tasks, struct task *task);
