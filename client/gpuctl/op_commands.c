/* `reduce` and `matmul`: one built-in op on files. */
#include <stdlib.h>

#include "base/suggest.h"
#include "client/gpuctl/batch.h"
#include "client/gpuctl/commands.h"
#include "client/gpuctl/result.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/show.h"
#include "protocol/op.h"

#define OP_RESULT "result"

/* Takes over `step`, which has the op's own keys. With no `output`, the result is in the reply. */
static struct gpud_job *create_op_job(const char *op, cJSON *step, char *const *paths,
                                      size_t n_paths, const char *output)
{
	static const char *const names[] = {"a", "b"};
	cJSON *json = cJSON_CreateObject();
	cJSON *buffers = cJSON_AddObjectToObject(json, "buffers");

	for (size_t i = 0; i < MIN(n_paths, ARRAY_LENGTH(names)); i++)
		cJSON_AddStringToObject(cJSON_AddObjectToObject(buffers, names[i]), "file",
		                        paths[i]);
	cJSON_AddItemToObject(cJSON_AddObjectToObject(buffers, OP_RESULT), "output",
	                      output ? cJSON_CreateString(output) : cJSON_CreateTrue());
	cJSON_AddStringToObject(step, "op", op);
	cJSON_AddItemToObject(step, "args", cJSON_CreateStringArray(names, (int)n_paths));
	cJSON_AddStringToObject(step, "out", OP_RESULT);
	cJSON_AddItemToArray(cJSON_AddArrayToObject(json, "steps"), step);

	char *text = session_print(json);
	struct gpud_job *job = gpud_job_create(text, NULL, 0);
	free(text);
	cJSON_Delete(json);
	return job;
}

static bool prepare_reduce(const struct batch *batch, struct batch_job *job, struct error *err)
{
	const struct options *options = batch->options;
	const char *op = options->operands[0];
	const char *nearest = suggest_nearest(op, op_names, OP_ARGMIN + 1);

	if (strcasecmp(op, nearest) != 0)
		return error_set(err, ERR_INVALID, "unknown reduction \"%s\"; did you mean %s?", op,
		                 nearest);

	cJSON *step = cJSON_CreateObject();
	if (options->values[OPTION_AXIS])
		cJSON_AddStringToObject(step, "axis", options->values[OPTION_AXIS]);
	job->job =
	        create_op_job(op, step, options->operands + 1, 1, options->values[OPTION_OUTPUT]);
	return true;
}

static bool prepare_matmul(const struct batch *batch, struct batch_job *job,
                           UNUSED struct error *err)
{
	job->job = create_op_job("matmul", cJSON_CreateObject(), batch->options->operands, 2,
	                         batch->options->values[OPTION_OUTPUT]);
	return true;
}

static int report(const struct batch *batch, struct batch_job *job)
{
	return show_reply(batch->options, NULL, job->reply, show_job_result);
}

int command_reduce(const struct options *options)
{
	return batch_run(&(struct batch){options, 1, prepare_reduce, .report = report});
}

int command_matmul(const struct options *options)
{
	return batch_run(&(struct batch){options, 1, prepare_matmul, .report = report});
}
