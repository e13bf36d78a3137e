/* `tune`: runs every combination of a job's params, and ranks them. */
#include <math.h>
#include <stdlib.h>
#include <uthash.h>

#include "base/arena.h"
#include "client/gpuctl/batch.h"
#include "client/gpuctl/commands.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/show.h"
#include "protocol/directives.h"
#include "protocol/rpc_error.h"

#define SPACES " \t\r\n"

struct trial {
	size_t index;
	cJSON *line; /* `params`, and `time_us` with any `log`, or `error` */
	double median;
};

/* A message that has been shown. Its text is the entry's key. */
struct warning {
	UT_hash_handle hh;
};

struct sweep {
	struct gpud_job *job;
	cJSON *json; /* as its file has it */
	struct arena arena;
	struct trial *trials;
	struct warning *shown;
	int cut_status; /* nonzero if Ctrl-C or the daemon's end left a combination unjudged */
};

static bool prepare(const struct batch *batch, struct batch_job *job, UNUSED struct error *err)
{
	const struct sweep *sweep = batch->context;
	char *combination = session_print(json_get(sweep->trials[job->index].line, "params"));

	job->job = gpud_job_vary(sweep->job, combination);
	job->options.flags = GPUD_JOB_TRIAL;
	free(combination);
	return true;
}

static cJSON *describe(struct gpud_job *job, const char *path)
{
	struct gpud_reply *reply = gpud_job_describe(job);
	cJSON *json = session_parse(reply, path);

	gpud_reply_free(reply);
	return json;
}

/* The value of `key` in the last step that has one. */
static cJSON *find_last(const cJSON *steps, const char *key)
{
	cJSON *found = NULL;
	const cJSON *step;

	cJSON_ArrayForEach (step, steps) {
		cJSON *value = json_get(step, key) ?: find_last(json_get(step, "steps"), key);

		if (value && !cJSON_IsFalse(value))
			found = value;
	}
	return found;
}

static void append_settings(struct bytes *out, const struct trial *trial)
{
	const cJSON *params = json_get(trial->line, "params");
	const cJSON *value;

	cJSON_ArrayForEach (value, params) {
		bytes_printf(out, "%s%s=", value == params->child ? "" : " ", value->string);
		json_print(out, value);
	}
}

/* A message is a line, and the indented ones after it that quote the code. */
static size_t message_length(const char *log)
{
	const char *end = strchrnul(log, '\n');

	while (*end && (end[1] == ' ' || end[1] == '\t'))
		end = strchrnul(end + 1, '\n');
	return (size_t)(end - log);
}

/* Shows those that no earlier combination had. */
static void show_warnings(struct sweep *sweep, const struct trial *trial, const char *log)
{
	struct arena *arena = &sweep->arena;
	struct bytes news = {0};
	struct bytes settings = {0};

	for (size_t length; *(log += strspn(log, "\n")); log += length) {
		struct warning *warning;

		length = message_length(log);
		HASH_FIND(hh, sweep->shown, log, length, warning);
		if (warning)
			continue;
		const char *text = arena_copy(arena, log, length);
		warning = ARENA_NEW(arena, struct warning, 1);
		HASH_ADD_KEYPTR(hh, sweep->shown, text, length, warning);
		bytes_printf(&news, "%s\n", text);
	}
	append_settings(&settings, trial);
	if (news.size && settings.size)
		show(stderr, "gpuctl: with %s:\n", settings.data);
	show_block(stderr, news.data);
	bytes_free(&settings);
	bytes_free(&news);
}

static bool has_word(const char *text, const char *word)
{
	for (const char *at = text; at && *word && (at = strstr(at, word)); at++)
		if ((at == text || !word_length(at - 1)) && !word_length(at + strlen(word)))
			return true;
	return false;
}

/* The macros of `defines` and of the -D options, as an object. */
static cJSON *list_defines(const cJSON *kernel)
{
	const cJSON *options = json_get(kernel, "options");
	const cJSON *given = json_get(kernel, "defines");
	cJSON *defines =
	        cJSON_IsObject(given) ? cJSON_Duplicate(given, true) : cJSON_CreateObject();
	struct bytes words = {0};
	const cJSON *option;
	char *rest;

	bytes_append_string(&words, cJSON_GetStringValue(options) ?: "");
	cJSON_ArrayForEach (option, options)
		bytes_printf(&words, " %s", cJSON_GetStringValue(option) ?: "");
	for (char *word = words.data; (word = strtok_r(word, SPACES, &rest)); word = NULL) {
		if (strncmp(word, "-D", 2) != 0)
			continue;
		char *value = word[2] ? word + 2 : strtok_r(NULL, SPACES, &rest);
		const char *name = strsep(&value, "=");
		if (value)
			cJSON_AddStringToObject(defines, name, value);
	}
	bytes_free(&words);
	return defines;
}

static bool mentions(const cJSON *kernel, const cJSON *defines, const char *macro)
{
	const cJSON *text;

	cJSON_ArrayForEach (text, json_get(kernel, "headers"))
		if (has_word(cJSON_GetStringValue(text), macro))
			return true;
	cJSON_ArrayForEach (text, defines)
		if (has_word(cJSON_GetStringValue(text), macro))
			return true;
	return has_word(json_get_string(kernel, "source") ?: macro, macro);
}

/* Likely a misspelt name, but no error: the toolkit's headers read macros too. */
static void show_idle_defines(struct sweep *sweep, const struct trial *trial, const cJSON *kernel,
                              const cJSON *sent)
{
	cJSON *defines = list_defines(kernel);
	cJSON *sent_defines = list_defines(sent);
	const cJSON *define;

	cJSON_ArrayForEach (define, defines) {
		if (!strstr(cJSON_GetStringValue(define) ?: "", "${") ||
		    strchr(define->string, '$') || mentions(sent, sent_defines, define->string))
			continue;
		char *warning =
		        string_format("warning: kernels.%s never mentions %s, so its values "
		                      "may all give the same code",
		                      kernel->string, define->string);
		show_warnings(sweep, trial, warning);
		free(warning);
	}
	cJSON_Delete(sent_defines);
	cJSON_Delete(defines);
}

static int record(const struct batch *batch, struct batch_job *job)
{
	struct sweep *sweep = batch->context;
	struct trial *trial = &sweep->trials[job->index];
	const cJSON *result = json_get(job->reply, "result");
	const cJSON *time = find_last(json_get(result, "steps"), "time_us");
	const cJSON *error = json_get(job->reply, "error");
	const char *log = json_get_string(result ?: json_get(error, "data"), "log") ?: "";

	/* Of a compile that failed, the ranking has the first error. */
	if (!error || rpc_error_kind(error) != ERR_COMPILE)
		show_warnings(sweep, trial, log);
	cJSON *sent = result ? describe(job->job, "result.kernels") : NULL;
	for (const cJSON *kernel = cJSON_GetArrayItem(json_get(sweep->json, "kernels"), 0);
	     result && kernel; kernel = kernel->next)
		show_idle_defines(sweep, trial, kernel, json_get(sent, kernel->string));
	cJSON_Delete(sent);
	if (time)
		trial->median = json_get_number(time, "median");
	cJSON_AddItemToObject(trial->line, error ? "error" : "time_us",
	                      error || time ? cJSON_Duplicate(error ?: time, true)
	                                    : cJSON_CreateNull());
	if (result && *log)
		cJSON_AddStringToObject(trial->line, "log", log);
	if (!error)
		return 0;

	enum error_kind kind = rpc_error_kind(error);
	if (kind == ERR_CANCELLED || kind == ERR_BUSY || kind == ERR_INTERNAL)
		sweep->cut_status = error_exit_status(kind);
	return error_exit_status(kind);
}

static int best_first(const void *a, const void *b)
{
	const struct trial *first = a;
	const struct trial *second = b;

	if (first->median != second->median)
		return first->median < second->median ? -1 : 1;
	return first->index < second->index ? -1 : 1;
}

static void add_row(struct table *table, const struct trial *trial, size_t rank, double best)
{
	const cJSON *error = json_get(trial->line, "error");
	struct bytes settings = {0};

	append_settings(&settings, trial);
	if (error) {
		table_cell(table, "-");
		table_cell(table, "%s", bytes_string(&settings));
		table_cell(table, "%s", json_text(json_get(error, "data"), "kind"));
		table_cell(table, "%s", json_text(error, "message"));
	} else {
		table_cell(table, "%zu", rank);
		table_cell(table, "%s", bytes_string(&settings));
		table_cell(table, "%s", format_duration(trial->median).text);
		table_cell(table, "%.2fx", trial->median / best);
	}
	table_end_row(table);
	bytes_free(&settings);
}

static void show_ranking(const struct options *options, struct trial *trials, size_t count)
{
	struct table table = {0};

	qsort(trials, count, sizeof(*trials), best_first);
	if (options->values[OPTION_JSON]) {
		for (size_t i = 0; i < count; i++)
			show_json(trials[i].line);
		return;
	}
	table_row(&table, "RANK\tPARAMS\tMEDIAN\tTO BEST");
	for (size_t i = 0; i < count; i++)
		add_row(&table, &trials[i], i + 1, trials->median);
	table_show(&table);
}

/* Succeeds if any combination does, unless the sweep was cut short. */
static int run_sweep(const struct options *options, struct sweep *sweep, cJSON *combinations)
{
	size_t count = cJSON_GetArraySize(combinations);
	struct trial *trials = sweep->trials = allocate(count * sizeof(*trials));

	for (size_t i = 0; i < count; i++) {
		trials[i] = (struct trial){i, cJSON_CreateObject(), INFINITY};
		cJSON_AddItemToObject(trials[i].line, "params",
		                      cJSON_DetachItemFromArray(combinations, 0));
	}
	int status = batch_run(&(struct batch){options, count, prepare, record, .context = sweep});

	show_ranking(options, trials, count);
	if (sweep->cut_status || isfinite(trials->median))
		status = sweep->cut_status;
	for (size_t i = 0; i < count; i++)
		cJSON_Delete(trials[i].line);
	free(trials);
	return status;
}

static int sweep_job(const struct options *options, struct sweep *sweep)
{
	size_t n_settings;
	char *const *settings = options_all(options, OPTION_PARAM, &n_settings);
	struct gpud_reply *reply =
	        gpud_job_sweep(sweep->job, (const char *const *)settings, n_settings);

	if (gpud_reply_error(reply))
		return session_show_failure(options, options->operands[0], reply);

	cJSON *combinations = session_parse(reply, "result");
	int status = run_sweep(options, sweep, combinations);
	cJSON_Delete(combinations);
	gpud_reply_free(reply);
	return status;
}

int command_tune(const struct options *options)
{
	struct sweep sweep = {.job = gpud_job_read(options->operands[0])};
	struct error err;
	int status;

	sweep.json = describe(sweep.job, "result");
	error_format(&err, ERR_INVALID, "give the step to be tuned \"time\": true");
	if (sweep.json && !find_last(json_get(sweep.json, "steps"), "time"))
		status = show_own_error(options, options->operands[0], &err);
	else
		status = sweep_job(options, &sweep);
	HASH_CLEAR(hh, sweep.shown);
	arena_free(&sweep.arena);
	cJSON_Delete(sweep.json);
	gpud_job_free(sweep.job);
	return status;
}
