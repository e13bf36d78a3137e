#include "daemon/children/compilers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

#include "daemon/ipc/compile.h"
#include "daemon/loop/log.h"
#include "protocol/wire.h"

/* Well above what a compiler lets through. */
#define MAX_LOG_BYTES MIB

/* Precompiled headers take up to 1 GiB of disk, so only a user's latest two compilers linger. */
enum { IDLE_MS = 60 * 1000, LINGERING_MS = 30 * 60 * 1000, MAX_LINGERING = 2 };

struct compiler {
	struct compilers *pool;
	struct child *child;
	uid_t uid;
	bool dismissed;
	uint64_t affinity;         /* of its last task with precompiled headers */
	uint64_t affinity_at;      /* when that ended, or 0 if it has had none */
	struct compile_task *task; /* NULL while idle */
	uv_timer_t timer;          /* for the task's time limit, or for retirement */
	struct compiler *prev, *next;
};

static void compiler_dismiss(struct compiler *compiler)
{
	struct compilers *pool = compiler->pool;

	if (compiler->dismissed)
		return;
	compiler->dismissed = true;
	child_kill(compiler->child);
	uv_timer_stop(&compiler->timer);
	DL_DELETE(pool->list, compiler);
	task_schedule(pool->tasks, &pool->assign);
}

static void compiler_finish(struct compiler *compiler, const struct error *err, const char *log,
                            struct span program)
{
	struct compile_task *task = compiler->task;

	compiler->task = NULL;
	if (!task)
		return;
	child_recall(compiler->child, task->request);
	task->done(task, err, log, program);
}

static bool lingers(const struct compiler *compiler)
{
	const struct compiler *other;
	size_t n_later = 0;

	DL_FOREACH (compiler->pool->list, other)
		n_later +=
		        other->uid == compiler->uid && other->affinity_at > compiler->affinity_at;
	return compiler->affinity_at && n_later < MAX_LINGERING &&
	       monotonic_ns() - compiler->affinity_at < LINGERING_MS * NS_PER_MS;
}

static void on_idle(uv_timer_t *timer)
{
	if (!lingers(timer->data))
		compiler_dismiss(timer->data);
}

static void on_timeout(uv_timer_t *timer)
{
	struct compiler *compiler = timer->data;
	struct error err;

	error_format(&err, ERR_LIMIT,
	             "compiling took over %" PRIu64 " seconds (the limit `compile_seconds`)",
	             compiler->pool->limits->compile_seconds);
	compiler_dismiss(compiler);
	compiler_finish(compiler, &err, "", (struct span){0});
}

static bool on_message(void *owner, struct message message)
{
	struct compiler *compiler = owner;
	struct wire_reader in = {.rest = message.body};
	struct error err;
	bool succeeded = wire_get_success(&in, &err);
	const char *log = wire_get_string(&in);
	struct span program = wire_get_span(&in);
	bool has_precompiled = wire_get_number(&in);

	if (message.type != MESSAGE_COMPILED || strlen(log) > MAX_LOG_BYTES || !compiler->task ||
	    !wire_finished(&in))
		return false;
	if (has_precompiled) {
		compiler->affinity = compiler->task->affinity;
		compiler->affinity_at = monotonic_ns();
	}
	uv_timer_start(&compiler->timer, on_idle, IDLE_MS, IDLE_MS);
	task_schedule(compiler->pool->tasks, &compiler->pool->assign);
	compiler_finish(compiler, succeeded ? NULL : &err, log, program);
	return true;
}

static void on_closed(uv_handle_t *timer)
{
	free(timer->data);
}

static void on_exited(void *owner, int status, int signal)
{
	struct compiler *compiler = owner;
	char *how = child_describe_exit(status, signal);
	struct error err;

	if (!compiler->dismissed)
		log_event("gpud-compiler %d %s", child_pid(compiler->child), how);
	if (status == COMPILER_OUT_OF_MEMORY)
		error_format(&err, ERR_LIMIT,
		             "compiling needs over %" PRIu64
		             " bytes of memory (the limit `compile_memory_bytes`)",
		             compiler->pool->limits->compile_memory_bytes);
	else
		error_format(&err, signal == SIGKILL ? ERR_INTERNAL : ERR_COMPILE,
		             "the compiler %s while it worked on this code", how);
	free(how);
	compiler_dismiss(compiler);
	compiler_finish(compiler, &err, "", (struct span){0});
	uv_close((uv_handle_t *)&compiler->timer, on_closed);
}

static struct compiler *compiler_start(struct compilers *pool, uid_t uid, struct error *err)
{
	static const struct child_events events = {on_message, on_exited};
	struct compiler *compiler = allocate(sizeof(*compiler));
	char *memory = string_format("%" PRIu64, pool->limits->compile_memory_bytes);

	compiler->child =
	        child_spawn(pool->supervisor, "gpud-compiler", memory, &events, compiler, err);
	free(memory);
	if (!compiler->child) {
		free(compiler);
		return NULL;
	}
	compiler->pool = pool;
	compiler->uid = uid;
	uv_timer_init(pool->supervisor->loop, &compiler->timer);
	compiler->timer.data = compiler;
	DL_APPEND(pool->list, compiler);
	return compiler;
}

/* Of two idle compilers, the one whose precompiled headers are less likely to be missed. */
static struct compiler *more_spare(struct compiler *best, struct compiler *other)
{
	return !best || other->affinity_at < best->affinity_at ? other : best;
}

static struct compiler *compiler_for(struct compilers *pool, const struct compile_task *task,
                                     struct error *err)
{
	struct compiler *idle_stranger = NULL;
	struct compiler *own = NULL;
	struct compiler *compiler;
	size_t count = 0;

	DL_FOREACH (pool->list, compiler) {
		count++;
		if (compiler->task)
			continue;
		if (compiler->uid != task->uid)
			idle_stranger = more_spare(idle_stranger, compiler);
		else if (compiler->affinity_at && compiler->affinity == task->affinity)
			return compiler;
		else
			own = more_spare(own, compiler);
	}
	if (own)
		return own;
	if (count >= pool->capacity && idle_stranger)
		compiler_dismiss(idle_stranger);
	return compiler_start(pool, task->uid, err);
}

/* With no `uid`, everybody's. */
static size_t count_busy(const struct compilers *pool, const uid_t *uid)
{
	const struct compiler *compiler;
	size_t count = 0;

	DL_FOREACH (pool->list, compiler)
		count += compiler->task && (!uid || compiler->uid == *uid);
	return count;
}

/* The oldest task of whoever has the fewest compilers at work. */
static struct compile_task *next_task(const struct compilers *pool)
{
	struct compile_task *best = NULL;
	size_t fewest = SIZE_MAX;

	for (struct compile_task *task = pool->waiting; task && fewest; task = task->next) {
		size_t busy =
		        best && best->uid == task->uid ? fewest : count_busy(pool, &task->uid);

		if (busy < fewest) {
			best = task;
			fewest = busy;
		}
	}
	return best;
}

static void assign_tasks(struct task *assign)
{
	struct compilers *pool = CONTAINER_OF(assign, struct compilers, assign);

	while (pool->waiting) {
		struct compile_task *task = next_task(pool);
		struct error err;

		/* Everybody may have one, or one user's endless compiles would shut all others out.
		 */
		if (count_busy(pool, NULL) >= pool->capacity && count_busy(pool, &task->uid))
			return;
		DL_DELETE(pool->waiting, task);
		task->compiler = compiler_for(pool, task, &err);
		if (!task->compiler) {
			task->done(task, &err, "", (struct span){0});
			continue;
		}
		task->compiler->task = task;
		uv_timer_start(&task->compiler->timer, on_timeout,
		               pool->limits->compile_seconds * 1000, 0);
		child_lend(task->compiler->child, MESSAGE_COMPILE, (struct span){0}, task->request);
	}
}

void compilers_init(struct compilers *compilers, struct supervisor *supervisor, struct tasks *tasks,
                    const struct limits *limits)
{
	*compilers = (struct compilers){
	        .supervisor = supervisor,
	        .tasks = tasks,
	        .assign.run = assign_tasks,
	        .limits = limits,
	        .capacity = uv_available_parallelism(),
	};
}

void compilers_close(struct compilers *compilers)
{
	while (compilers->list)
		compiler_dismiss(compilers->list);
}

void compilers_submit(struct compilers *compilers, struct compile_task *task)
{
	task->compiler = NULL;
	DL_APPEND(compilers->waiting, task);
	task_schedule(compilers->tasks, &compilers->assign);
}

void compilers_cancel(struct compilers *compilers, struct compile_task *task)
{
	if (task->compiler) {
		task->compiler->task = NULL;
		compiler_dismiss(task->compiler);
	} else {
		DL_DELETE(compilers->waiting, task);
	}
}
