/* gpud's command line. */
#pragma once

#include <sys/types.h>

#include "daemon/rpc/listener.h"
#include "protocol/limits.h"
#include "protocol/tool.h"

struct daemon_options {
	const char *socket;
	gid_t group;    /* that may use the socket too */
	char **devices; /* UUID prefixes */
	size_t n_devices;
	char *cache_dir;
	bool is_private;
	enum tool tool; /* that its runners are under. The next two go with it */
	const char *tool_output;
	char **tool_command;
	struct limits limits;
};

/* Exits after --help, --version or bad usage. */
void options_parse(struct daemon_options *options, int argc, char **argv);
void options_free(struct daemon_options *options);
