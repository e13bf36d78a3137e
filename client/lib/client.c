#include "client/lib/client.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.h"
#include "protocol/socket.h"

#define READ_SIZE (64 * KIB)

struct passing {
	int fd;
	size_t at; /* in the output */
};

bool client_connect(struct client *client, const char *path, struct error *err)
{
	struct sockaddr_un address;

	*client = (struct client){.fd = -1};
	path = socket_path(path);
	if (!socket_address(path, &address, err))
		return false;
	client->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (client->fd >= 0 && !TEMP_FAILURE_RETRY(connect(client->fd, &address, sizeof(address))))
		return true;

	if (errno == EACCES)
		error_format(err, ERR_DENIED,
		             "you may not use the daemon at %s; if it is the system's, join the "
		             "group gpud and log in again",
		             path);
	else
		error_format(err, ERR_INTERNAL,
		             "no daemon answers at %s (%m); start gpud, or use a private one",
		             path);
	client_close(client);
	return false;
}

static int spawn_daemon(pid_t *pid, char *const *arguments, int socket)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket, PRIVATE_DAEMON_FD);
	posix_spawn_file_actions_addclosefrom_np(&actions, PRIVATE_DAEMON_FD + 1);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	/* In a session of its own, it is not hit by the Ctrl-C that the client wants to handle. */
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
	/* It needs SIGCHLD, even if the calling thread blocks that. */
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	int status = posix_spawnp(pid, *arguments, &actions, &attributes, arguments, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return status;
}

bool client_start_daemon(struct client *client, const char *program, const char *const *flags,
                         struct error *err)
{
	struct bytes command = {0};
	int ends[2];

	*client = (struct client){.fd = -1};
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_set(err, ERR_INTERNAL, "cannot make a socket: %m");
	bytes_append(&command, (const char *[]){program, "--private"}, 2 * sizeof(char *));
	for (; flags && *flags; flags++)
		bytes_append(&command, flags, sizeof(*flags));
	bytes_append_zeros(&command, sizeof(char *));
	int status = spawn_daemon(&client->daemon, (char *const *)command.data, ends[1]);
	bytes_free(&command);
	close(ends[1]);
	if (status) {
		close(ends[0]);
		client->daemon = 0;
		return error_set(err, ERR_INTERNAL, "cannot start %s: %s", program,
		                 strerror(status));
	}
	client->fd = ends[0];
	return true;
}

static void drop_output(struct client *client)
{
	for (size_t at = 0; at < client->passing.size; at += sizeof(struct passing))
		close(((struct passing *)(client->passing.data + at))->fd);
	bytes_free(&client->passing);
	bytes_free(&client->output);
	client->output_sent = 0;
}

void client_hang_up(struct client *client)
{
	shutdown(client->fd, SHUT_RDWR);
	drop_output(client);
}

void client_reap_daemon(struct client *client)
{
	if (client->daemon)
		TEMP_FAILURE_RETRY(waitpid(client->daemon, NULL, 0));
	client->daemon = 0;
}

void client_close(struct client *client)
{
	if (client->fd >= 0)
		close(client->fd);
	drop_output(client);
	while (client->received.size)
		close(client_take_descriptor(client));
	bytes_free(&client->received);
	lines_free(&client->input);
	*client = (struct client){.fd = -1};
}

bool client_pass(struct client *client, int fd, struct error *err)
{
	struct passing passing = {fcntl(fd, F_DUPFD_CLOEXEC, 0), client->output.size};

	if (passing.fd < 0)
		return error_set(err, ERR_INVALID, "cannot pass the descriptor: %m");
	bytes_append(&client->passing, &passing, sizeof(passing));
	return true;
}

uint64_t client_send(struct client *client, const char *method, struct span params,
                     uint64_t errors_read)
{
	struct bytes *out = &client->output;

	bytes_append_string(out, "{\"jsonrpc\":\"2.0\",\"id\":");
	json_print_unsigned(out, ++client->last_id);
	bytes_append_string(out, ",\"method\":");
	json_print_string(out, method);
	if (params.size) {
		bytes_append_string(out, ",\"params\":");
		bytes_append(out, params.data, params.size);
	}
	bytes_append_string(out, ",\"errors_read\":");
	json_print_unsigned(out, errors_read);
	bytes_append_string(out, "}\n");
	client->n_lines++;
	return client->last_id;
}

/* Sends up to the next descriptor, which has to go with its own request's first byte. */
static bool send_some(struct client *client)
{
	const struct passing *passing = (struct passing *)client->passing.data;
	size_t count = client->passing.size / sizeof(*passing);
	size_t start = client->output_sent;
	bool passes = count && passing->at == start;
	size_t end = count > passes ? passing[passes].at : client->output.size;
	ssize_t sent =
	        socket_send(client->fd, (struct span){client->output.data + start, end - start},
	                    passes ? passing->fd : -1);

	if (sent <= 0)
		return false;
	client->output_sent += (size_t)sent;
	if (passes) {
		close(passing->fd);
		bytes_drop_front(&client->passing, sizeof(*passing));
	}
	return true;
}

/* If the daemon has gone, the next read says so, after any replies that it left. */
void client_flush(struct client *client)
{
	struct bytes *output = &client->output;

	while (client->output_sent < output->size && send_some(client))
		continue;
	if (!client->passing.size && client->output_sent >= output->size - client->output_sent) {
		bytes_drop_front(output, client->output_sent);
		client->output_sent = 0;
	}
}

void client_wake_daemon(struct client *client)
{
	if (!client->output.size)
		bytes_append_string(&client->output, "\n");
	client_flush(client);
}

short client_events(const struct client *client)
{
	return POLLIN | (client->output.size ? POLLOUT : 0);
}

int client_take_descriptor(struct client *client)
{
	int fd = -1;

	if (client->received.size) {
		memcpy(&fd, client->received.data, sizeof(fd));
		bytes_drop_front(&client->received, sizeof(fd));
	}
	return fd;
}

enum client_event client_receive(struct client *client, char **line, size_t *length,
                                 struct error *err)
{
	while (lines_next(&client->input, SIZE_MAX, line, length) != LINE_READY) {
		struct passed passed;
		ssize_t size = socket_receive(client->fd, lines_reserve(&client->input, READ_SIZE),
		                              READ_SIZE, &passed);

		if (size < 0 && errno == EAGAIN)
			return CLIENT_NOTHING;
		if (size <= 0) {
			error_format(err, ERR_INTERNAL,
			             "the daemon closed the connection before it answered; "
			             "it was stopped or has crashed");
			return CLIENT_FAILED;
		}
		lines_commit(&client->input, (size_t)size);
		if (passed.count)
			bytes_append(&client->received, &passed.fd, sizeof(passed.fd));
	}
	return CLIENT_REPLY;
}
