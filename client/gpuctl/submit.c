#include "client/gpuctl/batch.h"
#include "client/gpuctl/commands.h"
#include "client/gpuctl/result.h"
#include "client/gpuctl/show.h"
#include "client/jobfile/params.h"

static bool read_job(const struct batch *batch, struct batch_job *job, struct error *err)
{
	size_t n_settings;
	char *const *settings = options_all(batch->options, OPTION_PARAM, &n_settings);

	if (!job_file_read(&job->file, batch->options->operands[job->index], err))
		return false;

	cJSON *first = params_take(job->file.json, settings, n_settings, 1, err);
	bool ok = first && params_apply(job->file.json, first->child, err);
	cJSON_Delete(first);
	return ok;
}

static int report(const struct batch *batch, struct batch_job *job)
{
	const struct options *options = batch->options;
	const char *path = options->operands[job->index];

	if (batch->count > 1 && !options->values[OPTION_JSON] && json_get(job->reply, "result"))
		show(stdout, "%s:\n", path);
	return show_reply(options, path, job->reply, show_job_result);
}

int command_submit(const struct options *options)
{
	return batch_run(&(struct batch){options, options->n_operands, read_job, .report = report,
	                                 .has_job_files = true});
}
