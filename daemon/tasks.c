#include "daemon/tasks.h"

#include <stdlib.h>
#include <utlist.h>

#include "protocol/base.h"

static void run_pending(uv_prepare_t *before_wait)
{
	struct tasks *tasks = before_wait->data;

	while (tasks->pending) {
		struct task *task = tasks->pending;

		task_cancel(tasks, task);
		task->run(task);
	}
}

void tasks_init(struct tasks *tasks, uv_loop_t *loop)
{
	tasks->pending = NULL;
	uv_prepare_init(loop, &tasks->before_wait);
	tasks->before_wait.data = tasks;
	uv_prepare_start(&tasks->before_wait, run_pending);
}

void tasks_close(struct tasks *tasks)
{
	uv_close((uv_handle_t *)&tasks->before_wait, NULL);
}

void task_schedule(struct tasks *tasks, struct task *task)
{
	if (!task->pending)
		DL_APPEND(tasks->pending, task);
	task->pending = true;
}

void task_cancel(struct tasks *tasks, struct task *task)
{
	if (task->pending)
		DL_DELETE(tasks->pending, task);
	task->pending = false;
}

static void on_closed(uv_fs_t *request)
{
	uv_fs_req_cleanup(request);
	free(request);
}

void close_off_loop(uv_loop_t *loop, int fd)
{
	if (fd >= 0)
		uv_fs_close(loop, allocate(sizeof(uv_fs_t)), fd, on_closed);
}
