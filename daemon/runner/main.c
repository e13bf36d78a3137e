/* gpud-runner: the only process that loads a driver. It runs plans on one device, through one API,
 * for one user, and is killed when a kernel faults or hangs. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/confine/confine.h"
#include "daemon/ipc/child.h"
#include "daemon/runner/pipeline.h"
#include "daemon/runner/wait.h"
#include "protocol/api.h"
#include "protocol/wire.h"

struct session {
	struct link *link;
	const char *folder;
	enum tool tool;                /* that has started this process */
	const struct backend *backend; /* NULL if this build lacks the API */
	struct bytes devices;          /* of struct device_info */
	struct error failure;          /* why a device cannot be opened */
	struct pipeline pipeline;
	struct loaded_plan *plan; /* of the runs that come */
	struct bytes reply;
};

static const struct backend *const backends[API_COUNT] = {
#ifdef HAVE_CUDA
        [API_CUDA] = &cuda_backend,
#endif
        [API_VULKAN] = &vulkan_backend,
};

static void send_reply(struct session *session, enum message_type type)
{
	child_send(session->link, type, bytes_span(&session->reply));
	bytes_clear(&session->reply);
}

/* After a boot, NVIDIA's driver makes its device nodes on first use, through a setuid program that
 * a confined process cannot run. So a copy of this one, which never sees a job, uses it first. */
static void make_device_nodes(struct session *session)
{
	if (access("/proc/driver/nvidia", F_OK) || !access("/dev/nvidia-uvm", F_OK))
		return;

	pid_t copy = fork();
	if (copy == 0)
		_Exit(!session->backend->discover(&session->devices, &session->failure));
	waitpid(copy, NULL, 0);
}

static bool discover(struct session *session)
{
	/* The drivers' own caches would be shared by all users. */
	setenv("CUDA_CACHE_DISABLE", "1", true);
	setenv("MESA_SHADER_CACHE_DISABLE", "true", true);
	setenv("__GL_SHADER_DISK_CACHE", "0", true);
	/* Some builds of Mesa keep device memory in files there. */
	setenv("XDG_RUNTIME_DIR", session->folder, true);
	make_device_nodes(session);
	/* Tools need sockets and signals. Only a private daemon uses one, as its own user. */
	return (session->tool || confine_self(ROLE_RUNNER, session->folder, &session->failure)) &&
	       session->backend->discover(&session->devices, &session->failure);
}

static void list_devices(struct session *session)
{
	bool ok = !session->backend || discover(session);

	wire_put_error(&session->reply, ok ? NULL : &session->failure);
	wire_put_span(&session->reply, bytes_span(&session->devices));
	send_reply(session, MESSAGE_DEVICES);
	if (ok)
		error_format(&session->failure, ERR_NO_DEVICE,
		             "the driver no longer shows the device");
}

static void open_device(struct session *session, const void *uuid)
{
	const struct device_info *devices = (const struct device_info *)session->devices.data;
	size_t count = session->devices.size / sizeof(*devices);
	struct context *context = NULL;
	size_t i = 0;

	while (i < count && memcmp(devices[i].uuid, uuid, UUID_SIZE) != 0)
		i++;
	if (i < count)
		context = session->backend->open(&devices[i], &session->failure);
	if (context)
		context->backend = session->backend;

	bool ok = context &&
	          pipeline_init(&session->pipeline, context, session->link, &session->failure);
	wire_put_error(&session->reply, ok ? NULL : &session->failure);
	send_reply(session, MESSAGE_OPENED);
}

static void work(struct session *session, uint64_t *waiting_since)
{
	if (pipeline_advance(&session->pipeline))
		*waiting_since = 0;
	else
		wait_a_little(waiting_since);
}

/* Runs that came earlier may still use it. */
static void forget(struct session *session, enum message_type type, uint64_t id)
{
	struct executor *executor = &session->pipeline.executor;

	for (uint64_t waiting_since = 0; !pipeline_is_idle(&session->pipeline);)
		work(session, &waiting_since);
	if (session->pipeline.is_spent)
		return;
	if (type == MESSAGE_FORGET_PROGRAM)
		modules_forget(&executor->modules, id);
	else if (type == MESSAGE_FORGET_REGION)
		regions_forget(&executor->regions, id);
	else
		keep_forget(&executor->keep, id);
	pool_enforce_bound(&executor->pool);
}

static bool has_spare_memory(const struct session *session)
{
	const struct executor *executor = &session->pipeline.executor;

	return !session->pipeline.is_spent &&
	       (!pool_is_empty(&executor->pool) || executor->packs.mirrors ||
	        modules_hold_memory(&executor->modules));
}

static void trim(struct session *session)
{
	if (!has_spare_memory(session))
		return;
	pool_trim(&session->pipeline.executor.pool);
	packs_trim(&session->pipeline.executor.packs);
	if (pipeline_is_idle(&session->pipeline))
		modules_trim(&session->pipeline.executor.modules);
}

static void handle(struct session *session, struct message message)
{
	struct executor *executor = &session->pipeline.executor;
	struct wire_reader in = {.rest = message.body};
	uint64_t id = wire_get_number(&in);

	switch (message.type) {
	case MESSAGE_OPEN:
		open_device(session, message.body.data);
		break;
	case MESSAGE_PROGRAM:
		modules_add(&executor->modules, id, in.rest);
		break;
	case MESSAGE_REGION:
	case MESSAGE_PINNED_REGION:
	case MESSAGE_DEVICE_REGION:
		regions_add(&executor->regions, id, link_take_descriptor(session->link),
		            message.type == MESSAGE_PINNED_REGION, wire_get_number(&in));
		break;
	case MESSAGE_SHARED:
		keep_add_shared(&executor->keep, id, link_take_descriptor(session->link));
		break;
	case MESSAGE_PLAN:
		plan_release(session->plan);
		session->plan = plan_load(executor, channel_keep_message(&session->link->channel),
		                          message.body);
		break;
	case MESSAGE_RUN:
		pipeline_add(&session->pipeline, job_create(executor, session->plan, message.body));
		break;
	case MESSAGE_TRIM:
		trim(session);
		break;
	default:
		forget(session, message.type, id);
	}
}

/* All that has come is taken in before anything starts, which is how batches form. */
static void serve(struct session *session)
{
	uint64_t waiting_since = 0;
	struct message message;

	for (;;) {
		if (pipeline_is_idle(&session->pipeline)) {
			int patience_ms = has_spare_memory(session) ? POOL_IDLE_MS : -1;
			enum child_event event =
			        child_receive(session->link, patience_ms, &message);

			waiting_since = 0;
			if (event == CHILD_DISMISSED)
				return;
			if (event == CHILD_TIMED_OUT)
				trim(session);
			else
				handle(session, message);
		}
		while (channel_receive(&session->link->channel, SIZE_MAX / 2, &message) ==
		       CHANNEL_MESSAGE)
			handle(session, message);
		work(session, &waiting_since);
	}
}

static void *exit_on_hang_up(UNUSED void *nothing)
{
	while (poll(&(struct pollfd){LINK_SOCKET_FD, .events = POLLRDHUP}, 1, -1) <= 0)
		continue;
	_Exit(EXIT_SUCCESS);
}

/* The daemon's signal would kill the tool too, before its report. So the daemon hangs up instead,
 * and a thread ends us, even while a kernel hangs. */
static bool submit_to_tool(struct session *session)
{
	pthread_t thread;

#ifdef HAVE_CUDA
	session->backend = cuda_backend_under(session->tool);
#endif
	return !pthread_create(&thread, NULL, exit_on_hang_up, session);
}

/* The arguments are an empty folder, which the daemon removes afterwards, and an API. Under a tool,
 * which means CUDA, the second is the tool's name. */
int main(int argc, char **argv)
{
	enum tool tool = argc == 3 ? tool_from_name(argv[2]) : TOOL_NONE;
	struct session session = {.link = child_start(tool ? 0 : SIGKILL), .tool = tool};

	if (argc != 3 || (tool && !submit_to_tool(&session)))
		return EXIT_FAILURE;
	session.folder = argv[1];
	signal(SIGXFSZ, SIG_IGN); /* an output past the size limit is an error, not a crash */
	for (enum api api = 0; api < API_COUNT; api++)
		if (!strcmp(argv[2], api_names[api]))
			session.backend = backends[api];
	list_devices(&session);
	serve(&session);
	/* The daemon has gone. The kernel cleans up after a driver faster than the driver would. */
	_Exit(EXIT_SUCCESS);
}
