#include "daemon/compiler/cuda/tool.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/ipc/toolkit.h"
#include "protocol/file.h"

#define MAX_OUTPUT_BYTES (16 * MIB)

void tool_add(struct bytes *arguments, const char *argument)
{
	bytes_append(arguments, &argument, sizeof(argument));
}

static int spawn(pid_t *pid, const char *path, const struct bytes *arguments, int output)
{
	posix_spawn_file_actions_t actions;
	struct bytes argv = {0};

	tool_add(&argv, path);
	bytes_append(&argv, arguments->data, arguments->size);
	tool_add(&argv, NULL);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	int status = posix_spawn(pid, path, &actions, NULL, (char *const *)argv.data, environ);
	posix_spawn_file_actions_destroy(&actions);
	bytes_free(&argv);
	return status;
}

bool tool_run(struct compilation *compilation, const char *name, const struct bytes *arguments)
{
	char *path = toolkit_path(arena_format(&compilation->arena, "bin/%s", name));
	struct error *err = &compilation->err;
	int output[2];
	pid_t pid;

	if (pipe2(output, O_CLOEXEC)) {
		free(path);
		return error_set(err, ERR_INTERNAL, "cannot make a pipe: %m");
	}
	int status = spawn(&pid, path, arguments, output[1]);
	close(output[1]);
	if (status)
		error_format(err, ERR_UNSUPPORTED, "cannot run %s: %s", path, strerror(status));
	else
		file_read_all(output[0], "the compiler's log", MAX_OUTPUT_BYTES, &compilation->log,
		              err);
	close(output[0]);
	free(path);
	if (status)
		return false;
	waitpid(pid, &status, 0);
	if (WIFSIGNALED(status))
		bytes_printf(&compilation->log, "error: %s was ended by signal %d\n", name,
		             WTERMSIG(status));
	return !status || compilation_fail_with_log(compilation);
}
