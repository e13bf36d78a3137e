#include "daemon/server.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <utlist.h>

#include "base/file.h"
#include "daemon/confine/confine.h"
#include "daemon/jobs/run.h"
#include "daemon/loop/log.h"
#include "daemon/methods/methods.h"
#include "daemon/rpc/intake.h"
#include "daemon/rpc/json_arena.h"
#include "daemon/service.h"

enum {
	HANDOVER_MS = 200,         /* for clients that have just connected to send their requests */
	JOB_GRACE_MS = 10 * 1000,  /* for accepted jobs to finish */
	REPLY_GRACE_MS = 2 * 1000, /* for clients to read the last replies */
};

/* Room in a child's message for a large binary, beside a job's outputs. */
#define MESSAGE_HEADROOM (256 * MIB)

struct server {
	const struct daemon_options *options;
	uv_loop_t loop;
	struct tasks tasks;
	struct poller poller;
	struct supervisor supervisor;
	struct supervisor tool_supervisor; /* of the runners, if they are under a tool */
	struct wrapper wrapper;
	struct compilers compilers;
	struct core core;
	struct listener listener;
	struct error why_unconfined;
	uv_timer_t watchdog;

	enum { SERVER_SERVING, SERVER_DRAINING, SERVER_CANCELLING, SERVER_CLOSED } state;
	uv_signal_t signals[2];
	uv_timer_t grace;
	bool failed;
	struct error *failure;
};

static void server_close(struct server *server)
{
	struct core *core = &server->core;
	struct device *device;

	server->state = SERVER_CLOSED;
	runners_close(&core->runners);
	/* Their clients have gone, so these calls just end. */
	while (core->discovery.waiting) {
		struct task *waiter = core->discovery.waiting;

		task_cancel(waiter);
		waiter->run(waiter);
	}
	DL_FOREACH (core->discovery.devices.list, device)
		scheduler_close(device->scheduler);
	compilers_close(&server->compilers);
	poller_close(&server->poller);
	tasks_close(&server->tasks);
	uv_close((uv_handle_t *)&server->grace, NULL);
	uv_close((uv_handle_t *)&server->watchdog, NULL);
	for (size_t i = 0; i < ARRAY_LENGTH(server->signals); i++)
		uv_close((uv_handle_t *)&server->signals[i], NULL);
}

static void close_connections(uv_timer_t *grace)
{
	struct server *server = grace->data;
	struct connection *connection;
	struct connection *next;

	DL_FOREACH_SAFE (server->core.rpc.connections, connection, next)
		intake_close(connection);
}

static void cancel_jobs(uv_timer_t *grace)
{
	struct server *server = grace->data;
	struct run *runs = server->core.runs;

	server->state = SERVER_CANCELLING;
	/* Newest first, so that a runner does not start one while the one before it is cancelled.
	 */
	for (struct run *run = runs ? runs->prev : NULL, *older; run; run = older) {
		older = run == runs ? NULL : run->prev;
		run_cancel(run, "the daemon is shutting down");
	}
	uv_timer_start(grace, close_connections, REPLY_GRACE_MS, 0);
}

/* Takes no new jobs, and shuts down when those accepted have been answered.
 * With a `failure`, it cancels them and makes server_run() fail. */
static void server_stop(struct server *server, const struct error *failure)
{
	if (failure) {
		*server->failure = *failure;
		server->failed = true;
	}
	if (server->state != SERVER_SERVING)
		return;
	server->state = SERVER_DRAINING;
	server->core.rpc.is_draining = true;
	listener_close(&server->listener);
	uv_timer_start(&server->grace, cancel_jobs, failure ? 0 : JOB_GRACE_MS, 0);
	rpc_note_progress(&server->core.rpc);
}

static void check_drained(struct task *task)
{
	struct server *server = CONTAINER_OF(task, struct server, core.rpc.progress);
	struct connection *connection;
	struct connection *next;

	if (server->options->is_private && !server->core.rpc.connections)
		server_stop(server, NULL);
	if (server->state == SERVER_SERVING || server->state == SERVER_CLOSED || server->core.runs)
		return;
	DL_FOREACH_SAFE (server->core.rpc.connections, connection, next)
		if (connection_is_quiet(connection))
			intake_close(connection);
	if (!server->core.rpc.connections)
		server_close(server);
}

static void end_handover(uv_timer_t *grace)
{
	server_stop(grace->data, NULL);
}

/* A service manager keeps later connections for the next daemon, so that a restart fails nobody.
 * A second signal ends the grace period. */
static void on_signal(uv_signal_t *handle, int signal)
{
	struct server *server = handle->data;

	log_event("stopping on SIG%s", sigabbrev_np(signal));
	service_report_stopping();
	if (server->listener.is_open && server->listener.lock < 0) {
		listener_close(&server->listener);
		uv_timer_start(&server->grace, end_handover, HANDOVER_MS, 0);
	} else if (server->state == SERVER_DRAINING) {
		cancel_jobs(&server->grace);
	} else {
		server_stop(server, NULL);
	}
}

static void on_connection(struct listener *listener, int fd)
{
	intake_open(&CONTAINER_OF(listener, struct server, listener)->core.rpc, fd);
}

static void on_listed(struct runners *runners, enum api api, const struct device_info *devices,
                      size_t count, const struct error *err)
{
	discovery_add(&CONTAINER_OF(runners, struct core, runners)->discovery, api, devices, count,
	              err);
}

static void on_discovered(struct discovery *discovery, const struct error *err)
{
	struct server *server = CONTAINER_OF(discovery, struct server, core.discovery);

	if (err)
		server_stop(server, err);
	else if (!server->options->is_private)
		service_report_ready();
}

static void core_init(struct server *server)
{
	const struct daemon_options *options = server->options;
	const struct limits *limits = &options->limits;
	struct core *core = &server->core;

	core->is_private = options->is_private;
	core->started_at = monotonic_ns();
	core->rpc = (struct rpc){&server->loop,
	                         &server->tasks,
	                         &server->poller,
	                         &core->runners,
	                         limits,
	                         methods,
	                         .progress.run = check_drained};
	programs_init(&core->programs, &server->loop, &server->compilers, options->cache_dir,
	              limits->cache_bytes);
	core->runners = (struct runners){&server->supervisor, limits, .listed = on_listed};
	core->discovery = (struct discovery){&core->runners,   &server->tasks,
	                                     options->devices, options->n_devices,
	                                     on_discovered,    .tried_at = core->started_at};
}

static void server_init(struct server *server)
{
	static const int signals[] = {SIGTERM, SIGINT};
	const struct daemon_options *options = server->options;
	uv_loop_t *loop = &server->loop;

	json_arena_init();
	uv_loop_init(loop);
	tasks_init(&server->tasks, loop);
	poller_init(&server->poller, loop);
	server->supervisor = (struct supervisor){
	        loop, &server->poller,
	        .max_message_bytes = options->limits.inline_output_bytes + MESSAGE_HEADROOM};
	compilers_init(&server->compilers, &server->supervisor, &server->tasks, &options->limits);
	core_init(server);
	uv_timer_init(loop, &server->grace);
	server->grace.data = server;
	service_start_watchdog(&server->watchdog, loop);
	for (size_t i = 0; i < ARRAY_LENGTH(signals); i++) {
		uv_signal_init(loop, &server->signals[i]);
		server->signals[i].data = server;
		uv_signal_start(&server->signals[i], on_signal, signals[i]);
	}
}

static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static void check_confinement(struct server *server)
{
	const char *folders[] = {server->options->cache_dir, supervisor_parent_folder()};

	file_make_folders(folders[0], 0700);
	if (confinement_holds(folders, ARRAY_LENGTH(folders), &server->why_unconfined))
		return;
	server->core.rpc.why_unconfined = &server->why_unconfined;
	log_event("serves only its own user, since %s", server->why_unconfined.message);
}

/* The compilers stay as they are, and confined. */
static bool put_runners_under_tool(struct server *server, struct error *err)
{
	const struct daemon_options *options = server->options;
	int output = open(options->tool_output, O_WRONLY | O_APPEND | O_CLOEXEC);

	server->wrapper = (struct wrapper){options->tool, options->tool_command, output};
	server->tool_supervisor = server->supervisor;
	server->tool_supervisor.wrapper = &server->wrapper;
	server->core.runners.supervisor = &server->tool_supervisor;
	server->core.programs.adds_line_info = true;
	if (output < 0)
		return error_set(err, ERR_INVALID, "cannot open %s: %m", options->tool_output);
	error_format(&server->why_unconfined, ERR_DENIED, "its runners are under a tool");
	server->core.rpc.why_unconfined = &server->why_unconfined;
	return true;
}

static bool server_start(struct server *server, struct error *err)
{
	const struct daemon_options *options = server->options;

	raise_descriptor_limit();
	check_confinement(server);
	if (options->tool && !put_runners_under_tool(server, err))
		return false;
	if (options->is_private)
		return intake_open(&server->core.rpc, PRIVATE_DAEMON_FD) ||
		       error_set(err, ERR_INVALID, "--private needs a Unix socket as descriptor %d",
		                 PRIVATE_DAEMON_FD);
	if (!listener_open(&server->listener, &server->loop, options->socket, options->group,
	                   on_connection, err))
		return false;
	workers_prepare_threads();
	log_event("%s listens on %s", PACKAGE_STRING, server->listener.address.sun_path);
	discovery_covers(&server->core.discovery, API_ANY);
	return true;
}

bool server_run(const struct daemon_options *options, struct error *err)
{
	struct server server = {.options = options, .failure = err};
	struct error failure;

	server_init(&server);
	if (!server_start(&server, &failure))
		server_stop(&server, &failure);
	uv_run(&server.loop, UV_RUN_DEFAULT);
	uv_loop_close(&server.loop);
	programs_free(&server.core.programs);
	users_free(server.core.rpc.users);
	devices_free(&server.core.discovery.devices);
	return !server.failed;
}
