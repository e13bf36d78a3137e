#include "tests/replay/daemon.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "client/lib/json_text.h"
#include "client/lib/reply.h"

enum { RETRY_US = 5000 };

static void become_daemon(const char *program, const char *folder, const char *socket)
{
	char *log = string_format("%s/log", folder);

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(open(log, O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO);
	execl(program, program, "--socket", socket, "--cache-dir", folder, NULL);
	_exit(EXIT_FAILURE);
}

void daemon_start(struct test_daemon *daemon, const char *program)
{
	*daemon = (struct test_daemon){.folder = "/tmp/gpud-replay-XXXXXX"};
	if (!mkdtemp(daemon->folder))
		err(EXIT_FAILURE, "cannot make a folder");

	char *socket = string_format("%s/socket", daemon->folder);
	daemon->pid = fork();
	if (!daemon->pid)
		become_daemon(program, daemon->folder, socket);
	while (gpud_failure(daemon->gpud = gpud_connect(socket))) {
		gpud_close(daemon->gpud);
		if (waitpid(daemon->pid, NULL, WNOHANG))
			errx(EXIT_FAILURE, "%s did not start; see %s/log", program, daemon->folder);
		usleep(RETRY_US);
	}
	free(socket);
}

cJSON *daemon_call(struct test_daemon *daemon, const char *method, const cJSON *params)
{
	struct gpud *gpud = daemon->gpud;
	char *text = params ? json_to_text(params) : NULL;
	struct gpud_reply *reply = gpud_call(gpud, method, text);
	cJSON *json = cJSON_Duplicate(reply_tree(reply), true);

	if (gpud_failure(gpud))
		errx(EXIT_FAILURE, "%s; see %s/log", gpud_failure(gpud), daemon->folder);
	gpud_reply_free(reply);
	free(text);
	return json;
}

bool daemon_stop(struct test_daemon *daemon)
{
	char *path = string_format("%s/log", daemon->folder);
	struct bytes log = {0};
	struct error error;
	int status;

	gpud_close(daemon->gpud);
	kill(daemon->pid, SIGTERM);
	waitpid(daemon->pid, &status, 0);
	bool ok = file_read(path, GIB, &log, &error) && status == 0 && !strstr(log.data, " says: ");
	if (!ok)
		printf("FAILED: the daemon's log, with the wait status %d:\n%s", status,
		       bytes_string(&log));
	file_remove_tree(daemon->folder);
	bytes_free(&log);
	free(path);
	return ok;
}
