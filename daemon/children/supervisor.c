#include "daemon/children/supervisor.h"

#include <libgen.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lines.h"
#include "daemon/loop/log.h"

enum {
	MAX_LOG_LINE = 4096,
	MAX_LOG_LINES = 200, /* in a child's life, so that it cannot flood the log */
	/* A child that floods its link must not keep the loop from others. */
	MAX_MESSAGES_AT_ONCE = 2 * WINDOW_SIZE,
	WRAPPER_GRACE_MS = 20 * 1000,
};

struct child {
	struct supervisor *supervisor;
	const char *name;
	const struct child_events *events;
	void *owner;
	struct link *link;
	char *folder;
	uv_work_t removal;
	bool killed;
	uv_process_t process;
	uv_poll_t socket;
	uv_pipe_t output;
	uv_timer_t grace; /* of a wrapper whose child was told to end */
	unsigned open_handles;
	struct lines output_lines;
	size_t n_output_lines;
	struct polled polled;
};

static void child_refuse(struct child *child)
{
	log_event("%s %d sent a malformed message", child->name, child_pid(child));
	child_kill(child);
}

/* Returns whether anything moved. */
static bool child_exchange(struct child *child)
{
	bool moved = !child->killed && channel_flush(&child->link->channel);

	for (size_t i = 0; i < MAX_MESSAGES_AT_ONCE && !child->killed; i++) {
		struct message message;
		enum channel_status status = channel_receive(
		        &child->link->channel, child->supervisor->max_message_bytes, &message);

		if (status == CHANNEL_IDLE)
			break;
		moved = true;
		if (status == CHANNEL_PARTIAL)
			break;
		if (status == CHANNEL_CORRUPT || !child->events->message(child->owner, message))
			child_refuse(child);
	}
	return moved;
}

void child_poll(struct child *child)
{
	child_exchange(child);
}

static bool poll_link(struct polled *polled)
{
	return child_exchange(CONTAINER_OF(polled, struct child, polled));
}

static bool may_sleep(struct polled *polled)
{
	const struct child *child = CONTAINER_OF(polled, struct child, polled);

	return child->killed || channel_prepare_sleep(&child->link->channel);
}

static void on_socket(uv_poll_t *socket, int status, UNUSED int events)
{
	struct child *child = socket->data;

	poller_wake(child->supervisor->poller, &child->polled);
	if (status < 0 || !link_wake(child->link)) {
		uv_poll_stop(socket);
		child_exchange(child);
		child_kill(child);
	}
}

static void reserve_output(uv_handle_t *output, UNUSED size_t suggested, uv_buf_t *buffer)
{
	struct child *child = output->data;

	*buffer = uv_buf_init(lines_reserve(&child->output_lines, MAX_LOG_LINE), MAX_LOG_LINE);
}

static void on_output(uv_stream_t *output, ssize_t size, UNUSED const uv_buf_t *buffer)
{
	struct child *child = output->data;
	enum line_status status;
	char *line;
	size_t length;

	if (size < 0)
		lines_finish(&child->output_lines);
	else
		lines_commit(&child->output_lines, (size_t)size);
	while ((status = lines_next(&child->output_lines, MAX_LOG_LINE, &line, &length)) !=
	       LINE_INCOMPLETE)
		if (child->n_output_lines++ < MAX_LOG_LINES)
			log_event("%s %d says: %s", child->name, child_pid(child),
			          status == LINE_READY ? line : "(a line too long to log)");
}

static void remove_remains(uv_work_t *removal)
{
	struct child *child = CONTAINER_OF(removal, struct child, removal);

	link_destroy(child->link);
	file_remove_tree(child->folder);
}

static void on_removed(uv_work_t *removal, UNUSED int status)
{
	struct child *child = CONTAINER_OF(removal, struct child, removal);

	free(child->folder);
	free(child);
}

static void on_handle_closed(uv_handle_t *handle)
{
	struct child *child = handle->data;

	if (--child->open_handles)
		return;
	lines_free(&child->output_lines);
	uv_queue_work(handle->loop, &child->removal, remove_remains, on_removed);
}

static void child_close(struct child *child)
{
	uv_close((uv_handle_t *)&child->process, on_handle_closed);
	uv_close((uv_handle_t *)&child->socket, on_handle_closed);
	uv_close((uv_handle_t *)&child->output, on_handle_closed);
	uv_close((uv_handle_t *)&child->grace, on_handle_closed);
}

/* The whole group, for whatever the child has started. */
static void kill_group(struct child *child)
{
	kill(-child_pid(child), SIGKILL);
	child->killed = true;
}

static void on_process_exit(uv_process_t *process, int64_t status, int signal)
{
	struct child *child = process->data;

	child_exchange(child);
	kill_group(child);
	poller_remove(child->supervisor->poller, &child->polled);
	child->events->exited(child->owner, (int)status, signal);
	child_close(child);
}

char *supervisor_program_path(const char *name)
{
	char self[PATH_MAX] = "";

	/* Beside the daemon is where the build folder and the bundle have them. */
	uv_exepath(self, &(size_t){sizeof(self)});
	char *path = string_format("%s/%s", dirname(self), name);
	if (!access(path, X_OK))
		return path;
	free(path);
	return string_format("%s/%s", PKGLIBEXECDIR, name);
}

const char *supervisor_parent_folder(void)
{
	const char *folder = getenv("TMPDIR");

	return folder && *folder ? folder : "/tmp";
}

static char *make_folder(const char *name, struct error *err)
{
	char *folder = string_format("%s/%s-XXXXXX", supervisor_parent_folder(), name);

	if (mkdtemp(folder))
		return folder;
	error_format(err, ERR_INTERNAL, "cannot make a folder in %s: %m; set TMPDIR for the daemon",
	             supervisor_parent_folder());
	free(folder);
	return NULL;
}

/* As a list of char *. */
static struct bytes write_command(const struct child *child, char *path, const char *argument)
{
	const struct wrapper *wrapper = child->supervisor->wrapper;
	const char *own[] = {path, child->folder, argument, NULL};
	struct bytes command = {0};

	for (size_t i = 0; wrapper && wrapper->command[i]; i++)
		bytes_append(&command, &wrapper->command[i], sizeof(char *));
	bytes_append(&command, own, sizeof(own));
	return command;
}

static bool child_exec(struct child *child, const char *argument, int socket, int memory,
                       struct error *err)
{
	char *path = supervisor_program_path(child->name);
	const struct wrapper *wrapper = child->supervisor->wrapper;
	struct bytes command = write_command(child, path, argument);
	char **words = (char **)command.data;
	uv_file output[2] = {-1, -1};
	int status = uv_pipe(output, UV_NONBLOCK_PIPE, 0);
	int written = wrapper ? wrapper->output : output[1];
	uv_stdio_container_t stdio[] = {
	        [STDOUT_FILENO] = {UV_INHERIT_FD, .data.fd = written},
	        [STDERR_FILENO] = {UV_INHERIT_FD, .data.fd = written},
	        [LINK_SOCKET_FD] = {UV_INHERIT_FD, .data.fd = socket},
	        [LINK_MEMORY_FD] = {UV_INHERIT_FD, .data.fd = memory},
	};
	uv_process_options_t options = {
	        .file = words[0],
	        .args = words,
	        .stdio = stdio,
	        .stdio_count = ARRAY_LENGTH(stdio),
	        .exit_cb = on_process_exit,
	        .flags = UV_PROCESS_DETACHED, /* so that Ctrl-C reaches the daemon alone */
	};

	/* Even a failed uv_spawn() leaves a handle to close, so it is always called. */
	int spawned = uv_spawn(child->supervisor->loop, &child->process, &options);
	if (!status) {
		uv_pipe_open(&child->output, output[0]);
		close(output[1]);
		status = spawned;
	}
	if (status)
		error_format(err, ERR_INTERNAL, "cannot start %s: %s", words[0],
		             uv_strerror(status));
	bytes_free(&command);
	free(path);
	return !status;
}

struct child *child_spawn(struct supervisor *supervisor, const char *name, const char *argument,
                          const struct child_events *events, void *owner, struct error *err)
{
	int socket;
	int memory;
	char *folder = make_folder(name, err);
	struct link *link = folder ? link_create(&socket, &memory, err) : NULL;

	if (!link) {
		if (folder)
			rmdir(folder);
		free(folder);
		return NULL;
	}
	struct child *child = allocate(sizeof(*child));
	*child = (struct child){supervisor, name, events, owner, link, folder, .open_handles = 4};
	uv_poll_init(supervisor->loop, &child->socket, link->socket);
	uv_pipe_init(supervisor->loop, &child->output, false);
	uv_timer_init(supervisor->loop, &child->grace);
	bool started = child_exec(child, argument, socket, memory, err);
	child->process.data = child->socket.data = child->output.data = child->grace.data = child;
	close(socket);
	close(memory);
	if (!started) {
		child_close(child);
		return NULL;
	}
	uv_poll_start(&child->socket, UV_READABLE, on_socket);
	uv_read_start((uv_stream_t *)&child->output, reserve_output, on_output);
	child->polled = (struct polled){.poll = poll_link, .may_sleep = may_sleep};
	poller_wake(supervisor->poller, &child->polled);
	return child;
}

void child_post(struct child *child, enum message_type type, struct span head, struct span body)
{
	channel_send(&child->link->channel, type, head, body);
	poller_wake(child->supervisor->poller, &child->polled);
}

void child_lend(struct child *child, enum message_type type, struct span head, struct span body)
{
	channel_lend(&child->link->channel, type, head, body);
	poller_wake(child->supervisor->poller, &child->polled);
}

void child_recall(struct child *child, struct span body)
{
	/* Nothing more is sent to one that was killed. */
	if (!child->killed)
		channel_recall(&child->link->channel, body);
}

static void end_grace(uv_timer_t *grace)
{
	kill_group(grace->data);
}

void child_kill(struct child *child)
{
	if (child->killed)
		return;
	if (!child->supervisor->wrapper) {
		kill_group(child);
		return;
	}
	child->killed = true;
	shutdown(child->link->socket, SHUT_WR);
	uv_timer_start(&child->grace, end_grace, WRAPPER_GRACE_MS, 0);
}

struct link *child_link(const struct child *child)
{
	return child->link;
}

int child_pid(const struct child *child)
{
	return child->process.pid;
}

char *child_describe_exit(int status, int signal)
{
	if (signal)
		return string_format("was ended by SIG%s", sigabbrev_np(signal) ?: "?");
	return string_format("exited with status %d", status);
}
