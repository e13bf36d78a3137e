/* gpud-runner: the only process that loads a driver. It runs plans on one device, through one API,
 * for one user, and is killed when a kernel faults or hangs. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/confine/confine.h"
#include "daemon/ipc/child.h"
#include "daemon/ipc/window.h"
#include "daemon/ipc/wire.h"
#include "daemon/runner/executor.h"

struct session {
	struct link *link;
	const char *folder;
	const struct backend *backend; /* NULL if this build lacks the API */
	struct bytes devices;          /* of struct device_info */
	struct error failure;          /* why a device cannot be opened */
	struct executor executor;
	bool is_spent;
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
	return confine_self(ROLE_RUNNER, session->folder, &session->failure) &&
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
	bool ok = context && executor_init(&session->executor, context, link_window(session->link),
	                                   &session->failure);
	wire_put_error(&session->reply, ok ? NULL : &session->failure);
	send_reply(session, MESSAGE_OPENED);
}

static void run(struct session *session, uint64_t ticket, struct span encoded)
{
	struct outcome outcome;
	struct plan plan;

	if (session->is_spent || !window_take(link_window(session->link), ticket))
		return;
	if (!plan_decode(encoded, &plan))
		abort();
	executor_run(&session->executor, ticket, &plan, &outcome);
	session->is_spent = outcome.fatal;
	outcome_encode(&session->reply, &outcome);
	send_reply(session, MESSAGE_OUTCOME);
}

static void handle(struct session *session, struct message message)
{
	struct buffers *buffers = &session->executor.buffers;
	struct wire_reader in = {.rest = message.body};
	uint64_t number = wire_get_number(&in);

	switch (message.type) {
	case MESSAGE_OPEN:
		open_device(session, message.body.data);
		break;
	case MESSAGE_PROGRAM:
		modules_add(&session->executor.modules, number, in.rest);
		break;
	case MESSAGE_REGION:
		regions_add(&buffers->regions, number, link_take_descriptor(session->link),
		            wire_get_number(&in));
		break;
	case MESSAGE_FORGET_PROGRAM:
		modules_forget(&session->executor.modules, number);
		break;
	case MESSAGE_FORGET_REGION:
		regions_forget(&buffers->regions, number);
		break;
	case MESSAGE_FORGET_KEPT:
		keep_forget(&buffers->keep, number);
		break;
	case MESSAGE_RUN:
		run(session, number, in.rest);
		break;
	default:
		abort();
	}
}

static void serve(struct session *session)
{
	struct pool *pool = &session->executor.buffers.pool;
	struct message message;

	for (;;) {
		int patience_ms = pool_is_empty(pool) ? -1 : POOL_IDLE_MS;
		enum child_event event = child_receive(session->link, patience_ms, &message);

		if (event == CHILD_DISMISSED)
			return;
		if (event == CHILD_TIMED_OUT)
			pool_trim(pool);
		else
			handle(session, message);
	}
}

/* The arguments are an empty folder, which the daemon removes afterwards, and an API. */
int main(int argc, char **argv)
{
	struct session session = {.link = child_start(SIGKILL)};

	if (argc != 3)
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
