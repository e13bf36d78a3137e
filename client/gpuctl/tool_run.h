/* Runs a job on a private daemon whose runner is under one of NVIDIA's tools.
 *
 *   gpuctl -> gpud -> the tool -> gpud-runner
 *
 * What the tool prints goes to a file in memory. It is complete once the daemon has exited, since
 * that waits for the tool. */
#pragma once

#include <gpud.h>

#include "base/json.h"
#include "client/gpuctl/options.h"
#include "protocol/tool.h"

struct tool_call {
	const char *program;
	enum tool tool;
	const char *const *flags; /* end with NULL */
	/* If set, the job is cancelled soon after this holds for what the tool has printed. */
	bool (*is_conclusive)(const char *output);
};

struct tool_run {
	cJSON *reply; /* the job's, or a failure that says why the tool cannot be used */
	struct bytes output;
};

/* Runs a copy of the job, which comes from tool_job_read(). */
struct tool_run tool_run(const struct options *options, const struct gpud_job *job,
                         const struct tool_call *call);
void tool_run_free(struct tool_run *run);

/* The reply's result, or else its error's `data`. */
cJSON *tool_run_outcome(const struct tool_run *run);
/* ERR_N_KINDS after a success. */
enum error_kind tool_run_failure(const struct tool_run *run);
/* Whether the job timed out or was cancelled. A tool may then complain of that alone. */
bool tool_run_was_stopped(const struct tool_run *run);
/* Makes this error the reply, with what the job printed. Returns the new outcome. */
cJSON *tool_run_fail(struct tool_run *run, const struct error *err, const char *log);
