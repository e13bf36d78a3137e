#include "daemon/options.h"

#include <err.h>
#include <getopt.h>
#include <grp.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/socket.h"

enum {
	SOCKET = 256,
	GROUP,
	DEVICE,
	CACHE_DIR,
	PRIVATE,
	TOOL,
	TOOL_OUTPUT,
	HELP,
	VERSION_,
	FIRST_LIMIT
};

enum {
#define LIMIT(field, ...) LIMIT_##field,
#include "protocol/limits.def"
#undef LIMIT
};

static const struct option flags[] = {
        {"socket", required_argument, NULL, SOCKET},
        {"group", required_argument, NULL, GROUP},
        {"device", required_argument, NULL, DEVICE},
        {"cache-dir", required_argument, NULL, CACHE_DIR},
        {"private", no_argument, NULL, PRIVATE},
        {"tool", required_argument, NULL, TOOL},
        {"tool-output", required_argument, NULL, TOOL_OUTPUT},
        {"help", no_argument, NULL, HELP},
        {"version", no_argument, NULL, VERSION_},
#define LIMIT(field, flag, ...) {flag, required_argument, NULL, FIRST_LIMIT + LIMIT_##field},
#include "protocol/limits.def"
#undef LIMIT
        {0},
};

static void print_help(void)
{
	printf("Usage: gpud [OPTION]...\n"
	       "Runs jobs on this machine's GPUs, in the foreground.\n\n"
	       "  --socket PATH     listen here (default: $GPUD_SOCKET or /run/gpud/gpud.sock)\n"
	       "  --group NAME      let this group's members use the socket too\n"
	       "  --device PREFIX   serve only the device with this UUID prefix; may be repeated\n"
	       "  --cache-dir DIR   keep compiled kernels here (default: ~/.cache/gpud)\n"
	       "  --private         serve descriptor %d alone, and exit when it closes\n"
	       "  --tool KIND, --tool-output FILE\n"
	       "                    for gpuctl's sanitize and profile; only with --private\n"
	       "  --help, --version\n\n"
	       "Limits, each followed by a number, which may end in K, M or G:\n",
	       PRIVATE_DAEMON_FD);
#define LIMIT(field, flag, value, meaning) \
	printf("  --%-26s %s (%" PRIu64 ")\n", flag, meaning, default_limits.field);
#include "protocol/limits.def"
#undef LIMIT
	printf("\nExamples:\n"
	       "  gpud --socket ~/.cache/gpud.sock --device GPU-01f5\n"
	       "  gpud --group gpud --max-timeout-seconds 600 --max-kept-bytes 16G\n");
}

static uint64_t parse_amount(const char *flag, const char *text)
{
	static const char suffixes[] = "KMGT";
	char *end;
	uint64_t amount = strtoull(text, &end, 10);
	const char *suffix = *end ? strchr(suffixes, *end) : NULL;
	unsigned shift = suffix ? 10 * (suffix - suffixes + 1) : 0;

	if (*text < '1' || *text > '9' || end[suffix != NULL] || amount >> (50 - shift))
		errx(error_exit_status(ERR_INVALID),
		     "--%s takes a whole number above 0, such as 100 or 64M, not \"%s\"", flag,
		     text);
	return amount << shift;
}

static gid_t parse_group(const char *name)
{
	const struct group *group = getgrnam(name);

	if (!group)
		errx(error_exit_status(ERR_INVALID), "--group: there is no group \"%s\"", name);
	return group->gr_gid;
}

static void set_limit(struct limits *limits, int limit, const char *text)
{
	switch (limit) {
#define LIMIT(field, flag, ...)                           \
	case LIMIT_##field:                               \
		limits->field = parse_amount(flag, text); \
		return;
#include "protocol/limits.def"
#undef LIMIT
	default:
		errx(error_exit_status(ERR_INVALID), "see `gpud --help`");
	}
}

static char *default_cache_dir(void)
{
	const char *shared = getenv("XDG_CACHE_HOME");
	const char *home = getenv("HOME");

	if (shared && *shared)
		return string_format("%s/gpud", shared);
	return home && *home ? string_format("%s/.cache/gpud", home)
	                     : string_copy("/var/cache/gpud");
}

static void take_tool_command(struct daemon_options *options, char **command)
{
	if (!options->is_private)
		errx(error_exit_status(ERR_INVALID),
		     "--tool leaves jobs unconfined, so it needs --private");
	if (!options->tool || !options->tool_output || !*command)
		errx(error_exit_status(ERR_INVALID),
		     "expected --tool sanitizer|initcheck|profiler --tool-output FILE -- COMMAND");
	options->tool_command = command;
}

void options_parse(struct daemon_options *options, int argc, char **argv)
{
	const char *cache_dir = NULL;
	bool has_tool = false;

	*options = (struct daemon_options){
	        .devices = allocate(argc * sizeof(char *)),
	        .group = NO_GROUP,
	        .limits = default_limits,
	};
	for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
		switch (flag) {
		case SOCKET:
			options->socket = optarg;
			break;
		case GROUP:
			options->group = parse_group(optarg);
			break;
		case DEVICE:
			options->devices[options->n_devices++] = optarg;
			break;
		case CACHE_DIR:
			cache_dir = optarg;
			break;
		case PRIVATE:
			options->is_private = true;
			break;
		case TOOL:
			options->tool = tool_from_name(optarg);
			has_tool = true;
			break;
		case TOOL_OUTPUT:
			options->tool_output = optarg;
			has_tool = true;
			break;
		case HELP:
			print_help();
			exit(EXIT_SUCCESS);
		case VERSION_:
			puts(PACKAGE_STRING);
			exit(EXIT_SUCCESS);
		default:
			set_limit(&options->limits, flag - FIRST_LIMIT, optarg);
		}
	}
	if (has_tool)
		take_tool_command(options, argv + optind);
	else if (optind < argc)
		errx(error_exit_status(ERR_INVALID), "unexpected \"%s\"; see `gpud --help`",
		     argv[optind]);
	options->socket = socket_path(options->socket);
	options->cache_dir = cache_dir ? string_copy(cache_dir) : default_cache_dir();
}

void options_free(struct daemon_options *options)
{
	free(options->devices);
	free(options->cache_dir);
}
