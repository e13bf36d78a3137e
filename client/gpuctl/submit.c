#include "client/gpuctl/batch.h"
#include "client/gpuctl/commands.h"
#include "client/gpuctl/result.h"
#include "client/gpuctl/show.h"

static bool read_job(const struct batch *batch, size_t index, struct job_file *job,
                     struct error *err)
{
	return job_file_read(job, batch->options->operands[index], err);
}

static int report(const struct batch *batch, size_t index, const cJSON *reply)
{
	const struct options *options = batch->options;
	const char *path = options->operands[index];

	if (batch->count > 1 && !options->values[OPTION_JSON] && json_get(reply, "result"))
		show(stdout, "%s:\n", path);
	return show_reply(options, path, reply, show_job_result);
}

int command_submit(const struct options *options)
{
	return batch_run(&(struct batch){options, options->n_operands, read_job, report, NULL});
}
