#include "client/gpuctl/batch.h"
#include "client/gpuctl/commands.h"
#include "client/gpuctl/result.h"
#include "client/gpuctl/show.h"

static bool read_job(const struct batch *batch, struct batch_job *job, UNUSED struct error *err)
{
	size_t n_settings;
	char *const *settings = options_all(batch->options, OPTION_PARAM, &n_settings);

	job->job = gpud_job_read(batch->options->operands[job->index]);
	gpud_job_set_params(job->job, (const char *const *)settings, n_settings);
	return true;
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
	return batch_run(&(struct batch){options, options->n_operands, read_job, .report = report});
}
