/* The job runs once for each of Compute Sanitizer's checks, until one has findings. A check passes
 * only if the job ran and the tool's summary says so. */
#include "client/gpuctl/commands.h"
#include "client/gpuctl/findings.h"
#include "client/gpuctl/result.h"
#include "client/gpuctl/show.h"
#include "client/gpuctl/tool_job.h"
#include "client/gpuctl/tool_run.h"

#define PROGRAM "compute-sanitizer"

struct check {
	const char *name;
	enum tool tool;
	const char *flag;
	const char *advice; /* that follows a finding */
};

/* A job may rely on its buffers' zeros, so initcheck runs only when it is asked for. */
enum { N_USUAL_CHECKS = 3 };

static const struct check checks[] = {
        /* Without a gap, an overrun could land in the next buffer. */
        {"memcheck", TOOL_SANITIZER, "--padding=65536", ""},
        /* Its default report names no threads. */
        {"racecheck", TOOL_SANITIZER, "--racecheck-report=hazard", ""},
        {"synccheck", TOOL_SANITIZER, NULL, ""},
        /* An output need not be written in full. */
        {"initcheck", TOOL_INITCHECK, "--check-api-memory-access=no",
         "; if the kernel relies on a buffer's zeros, give that buffer \"fill\": 0"},
};

static const struct check *find_check(const char *name, struct error *err)
{
	for (size_t i = 0; i < ARRAY_LENGTH(checks); i++)
		if (!strcmp(name, checks[i].name))
			return &checks[i];
	error_format(err, ERR_INVALID,
	             "--tool takes memcheck, racecheck, synccheck or initcheck, not \"%s\"", name);
	return NULL;
}

/* One mistake can make millions of reports, which the tool takes minutes to count. */
static bool has_findings(const char *output)
{
	struct findings findings = findings_read(output);
	bool has_some = findings.list->child;

	findings_free(&findings);
	return has_some;
}

static struct tool_run run_check(const struct options *options, const struct gpud_job *job,
                                 const struct check *check)
{
	const char *unchecked = strcmp(check->name, "racecheck") != 0 ? "regex=" UNCHECKED_KERNELS
	                                                              : "regex=" UNCHECKED_BY_ALL;
	const char *flags[] = {"--tool", check->name, "--kernel-name-exclude", unchecked,
	                       "--show-backtrace=device", "--strip-paths=no",
	                       /* The runner reports these two itself. */
	                       "--report-api-errors=no", "--require-cuda-init=no", check->flag,
	                       NULL};

	return tool_run(options, job,
	                &(struct tool_call){PROGRAM, check->tool, flags, has_findings});
}

/* If the finding made the kernel crash, the daemon knows the step. */
static void report_findings(struct tool_run *run, const struct check *check, const cJSON *list)
{
	const cJSON *crash = tool_run_outcome(run);
	struct bytes message = {0};
	struct bytes log = {0};
	const cJSON *item;
	struct error err;

	finding_describe(&message, list->child);
	error_format(&err, ERR_FAULT, "%s%s", message.data, check->advice);
	if (tool_run_failure(run) == ERR_FAULT && !strncmp(json_text(crash, "path"), "steps", 5))
		error_format_path(&err, "%s", json_text(crash, "path"));
	cJSON_ArrayForEach (item, list)
		bytes_append_string(&log, json_text(item, "text"));

	cJSON *data = tool_run_fail(run, &err, log.data);
	cJSON_AddStringToObject(data, "tool", check->name);
	cJSON_ArrayForEach (item, list->child)
		if (strcmp(item->string, "text") != 0)
			cJSON_AddItemToObject(data, item->string, cJSON_Duplicate(item, true));
	cJSON_AddItemToObject(data, "findings", cJSON_Duplicate(list, true));
	bytes_free(&message);
	bytes_free(&log);
}

/* A wrong result does not end the search: a race would explain it. */
static bool has_run(const struct tool_run *run)
{
	return tool_run_failure(run) == ERR_N_KINDS || tool_run_failure(run) == ERR_MISMATCH;
}

/* Without a driver, the tool adds nothing to the job's own error. */
static bool lacks_device(const struct tool_run *run, const char *complaint)
{
	return tool_run_failure(run) == ERR_NO_DEVICE && complaint &&
	       strstr(complaint, "before first instrumented API call");
}

/* Turns what the tool says into the run's reply. */
static void judge(struct tool_run *run, const struct check *check)
{
	struct findings findings = findings_read(run->output.data);
	bool is_clean = findings.says_clean && !findings.complaint;
	struct error err;

	if (findings.list->child) {
		report_findings(run, check, findings.list);
	} else if (!is_clean && !tool_run_was_stopped(run) &&
	           !lacks_device(run, findings.complaint) && (run->output.size || has_run(run))) {
		error_format(&err, ERR_UNSUPPORTED, PROGRAM "'s %s cannot check this job: %s",
		             check->name, findings.complaint ?: "it ended without a verdict");
		tool_run_fail(run, &err, run->output.data);
	}
	findings_free(&findings);
}

/* Only memcheck knows kernels that launch kernels. */
static bool is_beyond_check(const struct tool_run *run)
{
	return tool_run_failure(run) == ERR_UNSUPPORTED &&
	       strstr(run->output.data, "Dynamic Parallelism is not supported");
}

static void note_check(const struct options *options, cJSON *list, const struct check *check,
                       const char *verdict)
{
	cJSON_AddItemToArray(list, cJSON_CreateString(check->name));
	if (!options->values[OPTION_JSON])
		show(stdout, "%s: %s\n", check->name, verdict);
}

/* Returns the last run that counts. */
static struct tool_run run_checks(const struct options *options, const struct gpud_job *job,
                                  const struct check *first, size_t count)
{
	cJSON *passed = cJSON_CreateArray();
	cJSON *skipped = cJSON_CreateArray();
	struct tool_run last = {0};
	bool goes_on = true;

	for (const struct check *check = first; goes_on && check < first + count; check++) {
		struct tool_run run = run_check(options, job, check);

		judge(&run, check);
		if (check != first && is_beyond_check(&run)) {
			note_check(options, skipped, check,
			           "skipped, since it cannot check kernels that launch kernels");
			tool_run_free(&run);
			continue;
		}
		tool_run_free(&last);
		last = run;
		goes_on = has_run(&run);
		if (goes_on)
			note_check(options, passed, check, "no findings");
	}
	cJSON_AddItemToObject(tool_run_outcome(&last), "passed", passed);
	cJSON_AddItemToObject(tool_run_outcome(&last), "skipped", skipped);
	return last;
}

int command_sanitize(const struct options *options)
{
	const char *wanted = options->values[OPTION_TOOL];
	struct error err;
	int status;

	const struct check *first = wanted ? find_check(wanted, &err) : checks;
	if (!first)
		return show_own_error(options, NULL, &err);

	struct gpud_job *job = tool_job_read(options, &status);
	if (!job)
		return status;

	struct tool_run run = run_checks(options, job, first, wanted ? 1 : N_USUAL_CHECKS);
	status = show_reply(options, options->operands[0], run.reply, show_job_result);
	tool_run_free(&run);
	gpud_job_free(job);
	return status;
}
