#include "client/gpuctl/tool_run.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "client/gpuctl/batch.h"
#include "protocol/rpc_error.h"

#ifndef CUDA_HOME
#define CUDA_HOME "/usr/local/cuda"
#endif

/* A job that ends by itself can say which step it was in, and on a busy machine that takes a while.
 * But after a flood of reports the tool would go on counting for minutes. */
#define LINGER_NS (5000 * NS_PER_MS)
#define FLOOD_LINGER_NS (300 * NS_PER_MS)
#define FLOOD_BYTES (8 * KIB)

struct watch {
	const struct gpud_job *job;
	const struct tool_call *call;
	struct tool_run run;
	int output;
	uint64_t concluded_at;
};

static const char *toolkit_folder(void)
{
	const char *home = getenv("CUDA_HOME");

	return home && *home ? home : CUDA_HOME;
}

/* On the PATH, or else in the toolkit. NULL if it is in neither. */
static const char *find_program(struct arena *arena, const char *name)
{
	char *folders = arena_format(arena, "%s:%s/bin", getenv("PATH") ?: "", toolkit_folder());

	for (const char *folder; (folder = strsep(&folders, ":"));) {
		const char *path = arena_format(arena, "%s/%s", folder, name);
		struct stat file;

		/* The toolkit has a folder of the sanitizer's name. */
		if (*folder && !access(path, X_OK) && !stat(path, &file) && S_ISREG(file.st_mode))
			return path;
	}
	return NULL;
}

static struct bytes list_daemon_flags(struct arena *arena, const struct watch *watch,
                                      const char *program)
{
	const char *output = arena_format(arena, "/proc/%d/fd/%d", getpid(), watch->output);
	const char *own[] = {"--tool", tool_name(watch->call->tool), "--tool-output", output, "--",
	                     program};
	struct bytes flags = {0};

	bytes_append(&flags, own, sizeof(own));
	for (const char *const *flag = watch->call->flags; *flag; flag++)
		bytes_append(&flags, flag, sizeof(*flag));
	bytes_append_zeros(&flags, sizeof(char *));
	return flags;
}

/* Appends what has come since the last call. */
static void read_output(struct watch *watch)
{
	struct bytes *output = &watch->run.output;

	for (ssize_t size; (size = read(watch->output, bytes_reserve(output, MIB), MIB)) > 0;)
		bytes_commit(output, size);
	bytes_commit(output, 0);
}

static bool has_seen_enough(const struct batch *batch)
{
	struct watch *watch = batch->context;

	read_output(watch);
	if (watch->concluded_at)
		return monotonic_ns() - watch->concluded_at >
		       (watch->run.output.size > FLOOD_BYTES ? FLOOD_LINGER_NS : LINGER_NS);
	if (watch->call->is_conclusive && watch->call->is_conclusive(watch->run.output.data))
		watch->concluded_at = monotonic_ns();
	return false;
}

static bool copy_job(const struct batch *batch, struct batch_job *job, UNUSED struct error *err)
{
	job->job = gpud_job_vary(((struct watch *)batch->context)->job, "{}");
	return true;
}

static int take_reply(const struct batch *batch, struct batch_job *job)
{
	((struct watch *)batch->context)->run.reply = job->reply;
	job->reply = NULL;
	return 0;
}

/* Only the daemon can tell a kernel's language, and it refuses a shader since the job asks for
 * CUDA. If the job asks for Vulkan itself, the daemon finds no device. */
static bool is_for_vulkan(const struct tool_run *run)
{
	const char *message = json_text(json_get(run->reply, "error"), "message");

	return strstr(message, "kernel runs on vulkan") || strstr(message, " run vulkan");
}

static void explain(struct tool_run *run, const char *program, bool is_installed)
{
	cJSON *error = json_get(run->reply, "error");
	struct error err;

	if (is_for_vulkan(run)) {
		error_format(&err, ERR_UNSUPPORTED,
		             "this is a Vulkan job, and %s works only on CUDA kernels", program);
		tool_run_fail(run, &err, NULL);
	} else if (!is_installed && tool_run_failure(run) == ERR_NO_DEVICE) {
		error_format(&err, ERR_UNSUPPORTED,
		             "%s is neither on the PATH nor in %s/bin; it comes with NVIDIA's CUDA "
		             "toolkit",
		             program, toolkit_folder());
		tool_run_fail(run, &err, NULL);
	} else if (tool_run_failure(run) == ERR_TIMEOUT) {
		char *message = string_format("%s; %s slows kernels down, and --timeout gives more "
		                              "time",
		                              json_text(error, "message"), program);

		cJSON_SetValuestring(json_get(error, "message"), message);
		free(message);
	}
}

/* A job that is wrong is told so even if the tool is missing, so the daemon starts in any case. */
struct tool_run tool_run(const struct options *options, const struct gpud_job *job,
                         const struct tool_call *call)
{
	struct watch watch = {job, call, .output = memfd_create("gpud-tool", MFD_CLOEXEC)};
	struct arena arena = {0};
	const char *program = find_program(&arena, call->program);
	struct bytes flags = list_daemon_flags(&arena, &watch, program ?: call->program);

	batch_run(&(struct batch){options, 1, copy_job, take_reply, &watch,
	                          (const char *const *)flags.data, has_seen_enough});
	read_output(&watch);
	explain(&watch.run, call->program, program);
	close(watch.output);
	bytes_free(&flags);
	arena_free(&arena);
	return watch.run;
}

void tool_run_free(struct tool_run *run)
{
	cJSON_Delete(run->reply);
	bytes_free(&run->output);
	*run = (struct tool_run){0};
}

cJSON *tool_run_outcome(const struct tool_run *run)
{
	return json_get(run->reply, "result") ?: json_get(json_get(run->reply, "error"), "data");
}

enum error_kind tool_run_failure(const struct tool_run *run)
{
	const cJSON *error = json_get(run->reply, "error");

	return error ? rpc_error_kind(error) : ERR_N_KINDS;
}

bool tool_run_was_stopped(const struct tool_run *run)
{
	return tool_run_failure(run) == ERR_TIMEOUT || tool_run_failure(run) == ERR_CANCELLED;
}

cJSON *tool_run_fail(struct tool_run *run, const struct error *err, const char *log)
{
	const cJSON *old = tool_run_outcome(run);
	cJSON *reply = rpc_error_reply(err);
	cJSON *data = json_get(json_get(reply, "error"), "data");

	if (json_get_string(old, "printed"))
		cJSON_AddStringToObject(data, "printed", json_get_string(old, "printed"));
	if (log && *log)
		cJSON_AddStringToObject(data, "log", log);
	cJSON_Delete(run->reply);
	run->reply = reply;
	return data;
}
