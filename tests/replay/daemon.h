/* A daemon for the replay, with its log in a file. */
#pragma once

#include "tests/replay/replay.h"

struct test_daemon {
	pid_t pid;
	char folder[32];
	struct gpud *gpud;
};

/* These exit if the daemon does not start, or stops answering. */
void daemon_start(struct test_daemon *daemon, const char *program);
cJSON *daemon_call(struct test_daemon *daemon, const char *method, const cJSON *params);

/* Returns false, and prints the log, if the daemon failed or a child had anything to say. */
bool daemon_stop(struct test_daemon *daemon);
