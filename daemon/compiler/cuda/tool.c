#include "daemon/compiler/cuda/tool.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "daemon/ipc/toolkit.h"

#define MAX_OUTPUT_BYTES (16 * MIB)
#define MAX_PRODUCT_BYTES (128 * MIB)

void tool_add(struct bytes *arguments, const char *argument)
{
	bytes_append(arguments, &argument, sizeof(argument));
}

void tool_add_options(struct bytes *arguments, const struct kernel_spec *kernel,
                      enum option_taker taker)
{
	for (size_t i = 0; i < kernel->n_options; i++) {
		const char *text = kernel->options[i].text;
		const char *passed_on = "--ptxas-options=";

		if (kernel->options[i].takers & taker)
			tool_add(arguments, taker == TO_PTXAS && strstr(text, passed_on)
			                            ? text + strlen(passed_on)
			                            : text);
	}
}

void tool_add_includes(struct bytes *arguments, struct arena *arena, const char *option)
{
	struct toolkit toolkit = toolkit_locate(arena);

	for (size_t i = 0; i < toolkit.n_folders; i++) {
		tool_add(arguments,
		         arena_format(arena, "%s%s/include", option, toolkit.folders[i]));
		tool_add(arguments,
		         arena_format(arena, "%s%s/include/cccl", option, toolkit.folders[i]));
	}
}

const char *tool_path(struct compilation *compilation, const char *name)
{
	return arena_format(&compilation->arena, "%s/%s", compilation->folder, name);
}

bool tool_write(struct compilation *compilation, const char *name, struct span contents)
{
	return file_write(tool_path(compilation, name), contents) ||
	       error_set(&compilation->err, ERR_INTERNAL, "cannot write %s for the compiler: %m",
	                 name);
}

bool tool_read(struct compilation *compilation, const char *name, struct span *contents)
{
	struct bytes read = {0};
	bool ok = file_read(tool_path(compilation, name), MAX_PRODUCT_BYTES, &read,
	                    &compilation->err);

	*contents = (struct span){arena_copy(&compilation->arena, read.data, read.size), read.size};
	bytes_free(&read);
	unlink(tool_path(compilation, name));
	return ok;
}

static int spawn(pid_t *pid, const char *path, const char *folder, const struct bytes *arguments,
                 int output)
{
	posix_spawn_file_actions_t actions;
	struct bytes argv = {0};

	tool_add(&argv, path);
	bytes_append(&argv, arguments->data, arguments->size);
	tool_add(&argv, NULL);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addchdir_np(&actions, folder);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	int status = posix_spawn(pid, path, &actions, NULL, (char *const *)argv.data, environ);
	posix_spawn_file_actions_destroy(&actions);
	bytes_free(&argv);
	return status;
}

bool tool_run(struct compilation *compilation, const char *name, const struct bytes *arguments)
{
	struct error *err = &compilation->err;
	char *path = toolkit_find(arena_format(&compilation->arena, "bin/%s", name), err);
	int output[2];
	pid_t pid;

	if (!path)
		return false;
	if (pipe2(output, O_CLOEXEC)) {
		free(path);
		return error_set(err, ERR_INTERNAL, "cannot make a pipe: %m");
	}
	int status = spawn(&pid, path, compilation->folder, arguments, output[1]);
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
