/* The job runs once under Nsight Compute. Its runner chooses the launches to measure. */
#include <stdlib.h>

#include "client/gpuctl/commands.h"
#include "client/gpuctl/metrics.h"
#include "client/gpuctl/show.h"
#include "client/gpuctl/tool_job.h"
#include "client/gpuctl/tool_run.h"

#define PROGRAM "ncu"

enum { MAX_SHOWN_STALLS = 4, MIN_SHOWN_PERCENT = 3 };

static const char *const stall_meanings[][2] = {
        {"barrier", "waits for the block at a barrier"},
        {"branch_resolving", "waits for a branch's target"},
        {"dispatch_stall", "the dispatcher holds it back"},
        {"drain", "has ended, and waits for its stores"},
        {"gmma", "waits for wgmma"},
        {"imc_miss", "waits for a constant"},
        {"lg_throttle", "too many global or local accesses are queued"},
        {"long_scoreboard", "waits for global, local or texture memory"},
        {"math_pipe_throttle", "its arithmetic unit is busy"},
        {"membar", "waits at a memory fence"},
        {"mio_throttle", "too many shared accesses or special functions are queued"},
        {"no_instruction", "waits for its code to be fetched"},
        {"not_selected", "is ready, but another warp goes first"},
        {"short_scoreboard", "waits for shared memory or a special function"},
        {"sleeping", "sleeps or yields"},
        {"tex_throttle", "too many texture accesses are queued"},
        {"wait", "waits for the result of an instruction"},
};

static const char *explain_stall(const char *reason)
{
	for (size_t i = 0; i < ARRAY_LENGTH(stall_meanings); i++)
		if (!strcmp(reason, stall_meanings[i][0]))
			return stall_meanings[i][1];
	return "see Nsight Compute's manual";
}

/* A warp that is "selected" is at work: that counts towards the whole, but is no stall. */
static void show_stalls(const cJSON *stalls)
{
	const cJSON *stall;
	double total = 0;
	int n_shown = 0;

	cJSON_ArrayForEach (stall, stalls)
		total += json_get_number(stall, "cycles");
	cJSON_ArrayForEach (stall, stalls) {
		const char *reason = json_text(stall, "reason");
		double percent = 100 * json_get_number(stall, "cycles") / total;

		if (n_shown < MAX_SHOWN_STALLS && percent >= MIN_SHOWN_PERCENT &&
		    strcmp(reason, "selected") != 0)
			show(stdout, "  %-10s %.0f%% %s: %s\n", n_shown++ ? "" : "stalls", percent,
			     reason, explain_stall(reason));
	}
}

/* Not every device has every metric. */
static struct amount format_percent(const cJSON *launch, const char *key)
{
	struct amount amount = {"n/a"};

	if (json_get(launch, key))
		snprintf(amount.text, sizeof(amount.text), "%.0f%%", json_get_number(launch, key));
	return amount;
}

static void show_sides(const char *lead, const cJSON *sides)
{
	const cJSON *side;

	cJSON_ArrayForEach (side, sides)
		printf("%s%.0f", side == sides->child ? lead : " x ", side->valuedouble);
}

static void show_launch(const cJSON *launch)
{
	show(stdout, "%s\n", json_text(launch, "kernel"));
	show_sides("  launch     grid ", json_get(launch, "grid"));
	show_sides(", block ", json_get(launch, "block"));
	printf(", %.0f registers, %s shared\n", json_get_number(launch, "registers"),
	       format_bytes(json_get_number(launch, "static_shared_bytes") +
	                    json_get_number(launch, "dynamic_shared_bytes"))
	               .text);
	printf("  time       %s\n", format_duration(json_get_number(launch, "time_us")).text);
	printf("  throughput compute %s, memory %s of the peak\n",
	       format_percent(launch, "compute_percent").text,
	       format_percent(launch, "memory_percent").text);
	if (json_get(launch, "dram_bytes_per_second"))
		printf("  DRAM       %.1f GB/s, %s of the peak\n",
		       json_get_number(launch, "dram_bytes_per_second") / 1e9,
		       format_percent(launch, "dram_percent").text);
	printf("  cache hits L1 %s, L2 %s\n", format_percent(launch, "l1_hit_percent").text,
	       format_percent(launch, "l2_hit_percent").text);
	printf("  occupancy  %s, where its resources allow %s\n",
	       format_percent(launch, "occupancy_percent").text,
	       format_percent(launch, "max_occupancy_percent").text);
	show_stalls(json_get(launch, "stalls"));
}

static void show_profile(const cJSON *outcome)
{
	const cJSON *launch;

	cJSON_ArrayForEach (launch, json_get(outcome, "launches"))
		show_launch(launch);
	if (json_get(outcome, "report"))
		show(stdout, "the full report is in %s\n", json_text(outcome, "report"));
}

static void show_result(const cJSON *result)
{
	show_block(stderr, json_get_string(result, "log"));
	show_block(stdout, json_get_string(result, "printed"));
	show_profile(result);
}

/* In its paths, a % begins a macro. */
static char *write_export_flag(const char *path)
{
	struct bytes flag = {0};

	bytes_append_string(&flag, "--export=");
	for (; *path; path++)
		bytes_append(&flag, *path == '%' ? "%%" : path, *path == '%' ? 2 : 1);
	return flag.data;
}

static struct tool_run run_profiler(const struct options *options, const struct gpud_job *job)
{
	const char *report = options->values[OPTION_OUTPUT];
	char *export = report ? write_export_flag(report) : NULL;
	char *metrics = metrics_list();
	const char *flags[] = {"--profile-from-start=off",
	                       "--clock-control=none", /* others may be using the device */
	                       /* Or a loop's graphs are taken apart, at 60 us a launch. */
	                       "--graph-profiling=graph", "--csv", "--page=raw",
	                       "--print-units=base", "--section", STALLS_SECTION, "--metrics",
	                       metrics, export, /* without a report, the list ends here */
	                       "--force-overwrite", "--set=full", NULL};

	setenv("LC_ALL", "C", true); /* it writes numbers as the locale does */

	struct tool_run run =
	        tool_run(options, job, &(struct tool_call){PROGRAM, TOOL_PROFILER, .flags = flags});
	free(metrics);
	free(export);
	return run;
}

/* The rest of the first line that starts with `lead`, for free(). NULL if there is none. */
static char *find_line(const char *output, const char *lead)
{
	for (const char *line = output; *line; line += strspn(line, "\n")) {
		int length = (int)strcspn(line, "\n");

		if (!strncmp(line, lead, strlen(lead)))
			return string_format("%.*s", length - (int)strlen(lead),
			                     line + strlen(lead));
		line += length;
	}
	return NULL;
}

/* Its messages, without the table. */
static char *copy_messages(const char *output)
{
	return string_format(
	        "%.*s", (int)((strstr(output, "\"ID\",") ?: strchr(output, 0)) - output), output);
}

static bool check_profiler(const struct tool_run *run, const char *complaint, bool has_launches,
                           struct error *err)
{
	if (tool_run_was_stopped(run))
		return true;
	if (complaint && !strcmp(complaint, "LaunchFailed"))
		return error_set(err, ERR_FAULT,
		                 "a kernel failed under " PROGRAM "; try `gpuctl sanitize`");
	if (complaint)
		return error_set(
		        err, strstr(complaint, "ERR_NVGPUCTRPERM") ? ERR_DENIED : ERR_UNSUPPORTED,
		        PROGRAM " cannot profile this job: %s", complaint);
	return has_launches || tool_run_failure(run) != ERR_N_KINDS ||
	       error_set(err, ERR_UNSUPPORTED,
	                 PROGRAM
	                 " has measured nothing; does a step launch one of the job's kernels?");
}

static bool check_report(const struct tool_run *run, const char *report, struct error *err)
{
	return report || tool_run_failure(run) != ERR_N_KINDS ||
	       error_set(err, ERR_INVALID, PROGRAM " has written no report");
}

/* What was measured is shown even if the job then failed, say in a comparison. */
static void judge(struct tool_run *run, bool wants_report)
{
	cJSON *launches = metrics_read(run->output.data);
	char *complaint = find_line(run->output.data, "==ERROR== ");
	char *report = find_line(run->output.data, "==PROF== Report: ");
	char *messages = copy_messages(run->output.data);
	struct error err;

	if (!check_profiler(run, complaint, launches->child, &err) ||
	    (wants_report && !check_report(run, report, &err)))
		tool_run_fail(run, &err, messages);
	else if (tool_run_failure(run) == ERR_NO_DEVICE &&
	         *messages) /* it may have failed to start */
		json_set(tool_run_outcome(run), "log", cJSON_CreateString(messages));
	cJSON_AddItemToObject(tool_run_outcome(run), "launches", launches);
	if (report)
		cJSON_AddStringToObject(tool_run_outcome(run), "report", report);
	free(messages);
	free(report);
	free(complaint);
}

int command_profile(const struct options *options)
{
	int status;
	struct gpud_job *job = tool_job_read(options, &status);

	if (!job)
		return status;

	struct tool_run run = run_profiler(options, job);
	judge(&run, options->values[OPTION_OUTPUT]);
	if (tool_run_failure(&run) != ERR_N_KINDS && !options->values[OPTION_JSON])
		show_profile(tool_run_outcome(&run));
	status = show_reply(options, options->operands[0], run.reply, show_result);
	tool_run_free(&run);
	gpud_job_free(job);
	return status;
}
