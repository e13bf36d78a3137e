/* `tune`: every combination of a job's params is a job of its own, guarded and without outputs. */
#include <math.h>
#include <stdlib.h>

#include "client/gpuctl/batch.h"
#include "client/gpuctl/commands.h"
#include "client/gpuctl/show.h"
#include "client/jobfile/params.h"
#include "client/lib/reply.h"

struct trial {
	size_t index;
	cJSON *line; /* `params`, and `time_us` or `error` */
	double median;
};

struct sweep {
	struct job_file file;
	struct trial *trials;
	int cut_status; /* nonzero if Ctrl-C or the daemon's end left a combination unjudged */
};

static bool prepare(const struct batch *batch, struct batch_job *job, struct error *err)
{
	const struct sweep *sweep = batch->context;
	cJSON *buffer;

	job->file = (struct job_file){cJSON_Duplicate(sweep->file.json, true),
	                              .folder = sweep->file.folder};
	if (!json_get(job->file.json, "guard"))
		cJSON_AddTrueToObject(job->file.json, "guard");
	cJSON_ArrayForEach (buffer, json_get(job->file.json, "buffers"))
		if (cJSON_IsObject(buffer))
			cJSON_DeleteItemFromObjectCaseSensitive(buffer, "output");
	return params_apply(job->file.json, json_get(sweep->trials[job->index].line, "params"),
	                    err);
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

static int record(const struct batch *batch, struct batch_job *job)
{
	struct sweep *sweep = batch->context;
	struct trial *trial = &sweep->trials[job->index];
	const cJSON *time = find_last(json_get(json_get(job->reply, "result"), "steps"), "time_us");
	const cJSON *error = json_get(job->reply, "error");

	if (time)
		trial->median = json_get_number(time, "median");
	cJSON_AddItemToObject(trial->line, error ? "error" : "time_us",
	                      error || time ? cJSON_Duplicate(error ?: time, true)
	                                    : cJSON_CreateNull());
	if (!error)
		return 0;

	enum error_kind kind = reply_error_kind(error);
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
	const cJSON *value;

	cJSON_ArrayForEach (value, json_get(trial->line, "params")) {
		bytes_printf(&settings, "%s%s=", settings.size ? " " : "", value->string);
		json_print(&settings, value);
	}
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
	int status = batch_run(&(struct batch){options, count, prepare, NULL, record, sweep});

	show_ranking(options, trials, count);
	if (sweep->cut_status || isfinite(trials->median))
		status = sweep->cut_status;
	for (size_t i = 0; i < count; i++)
		cJSON_Delete(trials[i].line);
	free(trials);
	return status;
}

int command_tune(const struct options *options)
{
	size_t n_settings;
	char *const *settings = options_all(options, OPTION_PARAM, &n_settings);
	cJSON *combinations = NULL;
	struct sweep sweep = {0};
	struct error err;

	if (job_file_read(&sweep.file, options->operands[0], &err) &&
	    (find_last(json_get(sweep.file.json, "steps"), "time") ||
	     error_set(&err, ERR_INVALID, "give the step to be tuned \"time\": true")))
		combinations = params_take(sweep.file.json, settings, n_settings, SIZE_MAX, &err);

	int status = combinations ? run_sweep(options, &sweep, combinations)
	                          : show_own_error(options, options->operands[0], &err);
	cJSON_Delete(combinations);
	job_file_free(&sweep.file);
	return status;
}
