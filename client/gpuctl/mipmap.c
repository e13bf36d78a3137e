/* `mipmap`: each image is one job, so its decoding and encoding overlap with the others'. */
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/path.h"
#include "client/gpuctl/batch.h"
#include "client/gpuctl/commands.h"
#include "client/gpuctl/show.h"

static int by_path(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The batch's context is the images' paths, without links and sorted. */
static int is_an_image(void *context, const char *path)
{
	const struct batch *batch = context;

	return !!bsearch(&path, batch->context, batch->count, sizeof(char *), by_path);
}

static bool prepare(const struct batch *batch, struct batch_job *job, UNUSED struct error *err)
{
	const struct options *options = batch->options;

	job->job = gpud_job_mipmap(
	        &(struct gpud_mipmap){options->operands[job->index], options->values[OPTION_OUTPUT],
	                              !!options->values[OPTION_RAW], is_an_image, (void *)batch});
	job->options.flags = GPUD_JOB_TRIAL;
	return true;
}

static void show_row(const cJSON *summary)
{
	const cJSON *times = json_get(summary, "times_us");
	char size[32];

	snprintf(size, sizeof(size), "%.0fx%.0f", json_get_number(summary, "width"),
	         json_get_number(summary, "height"));
	show(stdout, "%-12s %6d %10s %10s %10s  %s\n", size,
	     cJSON_GetArraySize(json_get(summary, "levels")),
	     format_duration(json_get_number(times, "read")).text,
	     format_duration(json_get_number(times, "process")).text,
	     format_duration(json_get_number(times, "write")).text, json_text(summary, "image"));
}

/* Puts what the user asked about in the place of the job's result. */
static void summarise(struct batch_job *job, const char *path)
{
	cJSON *result = json_get(job->reply, "result");
	const cJSON *shape = json_get(result, "shape");
	const cJSON *levels = json_get(cJSON_GetArrayItem(json_get(result, "steps"), 0), "levels");
	const cJSON *phases = json_get(result, "phases_us");
	cJSON *summary = cJSON_CreateObject();

	cJSON_AddStringToObject(summary, "image", path);
	cJSON_AddNumberToObject(summary, "width",
	                        cJSON_GetNumberValue(cJSON_GetArrayItem(shape, 1)));
	cJSON_AddNumberToObject(summary, "height",
	                        cJSON_GetNumberValue(cJSON_GetArrayItem(shape, 0)));
	cJSON_AddItemToObject(summary, "device", cJSON_Duplicate(json_get(result, "device"), true));
	cJSON_AddItemToObject(summary, "levels", cJSON_Duplicate(levels, true));
	cJSON *times = cJSON_AddObjectToObject(summary, "times_us");
	cJSON_AddNumberToObject(times, "read", round((double)job->reading_ns / NS_PER_US));
	cJSON_AddNumberToObject(times, "process", json_get_number(phases, "run"));
	cJSON_AddNumberToObject(times, "write", json_get_number(phases, "write"));
	json_set(job->reply, "result", summary);
}

static int report(const struct batch *batch, struct batch_job *job)
{
	const char *path = batch->options->operands[job->index];

	if (!job->index && !batch->options->values[OPTION_JSON])
		printf("%-12s %6s %10s %10s %10s  %s\n", "SIZE", "LEVELS", "READ", "PROCESS",
		       "WRITE", "IMAGE");
	if (json_get(job->reply, "result"))
		summarise(job, path);
	return show_reply(batch->options, path, job->reply, show_row);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(basename(*(char *const *)a), basename(*(char *const *)b));
}

/* Refuses an image that lies where a level of another may go. `paths` is sorted by name. */
static bool check_not_a_level(const struct options *options, char *const *paths, const char *path,
                              struct error *err)
{
	char *image = path_resolve(path);
	int prefix = 0;

	sscanf(basename(image), "mip_%*[0-9]x%*[0-9]_%n", &prefix);

	const char *rest = basename(image) + prefix;
	char *const *other = bsearch(&rest, paths, options->n_operands, sizeof(char *), by_name);
	char *level = string_format("%s/%s", options->values[OPTION_OUTPUT], basename(image));
	char *place = path_resolve(level);
	bool ok = !prefix || !other || strcmp(place, image) != 0 ||
	          error_set(err, ERR_INVALID,
	                    "a level of %s would overwrite the image %s; give -o another folder",
	                    *other, path);

	free(place);
	free(level);
	free(image);
	return ok;
}

static bool check_names(const struct options *options, struct error *err)
{
	size_t size = options->n_operands * sizeof(char *);
	char **paths = memcpy(allocate(size), options->operands, size);
	bool ok = true;

	qsort(paths, options->n_operands, sizeof(char *), by_name);
	for (size_t i = 1; ok && i < options->n_operands; i++)
		if (!by_name(&paths[i - 1], &paths[i]))
			ok = error_set(err, ERR_INVALID,
			               "%s and %s have one name, so their levels would overwrite "
			               "each other",
			               paths[i - 1], paths[i]);
	for (size_t i = 0; ok && options->values[OPTION_OUTPUT] && i < options->n_operands; i++)
		ok = check_not_a_level(options, paths, paths[i], err);
	free(paths);
	return ok;
}

static bool make_folder(const struct options *options, struct error *err)
{
	const char *folder = options->values[OPTION_OUTPUT];

	if (!folder)
		return error_set(err, ERR_INVALID,
		                 "mipmap needs -o DIR, the folder for the levels");
	return file_make_folders(folder, 0777) ||
	       error_set(err, ERR_INVALID, "cannot make %s: %m", folder);
}

int command_mipmap(const struct options *options)
{
	struct error err;

	if (!check_names(options, &err) || !make_folder(options, &err))
		return show_own_error(options, NULL, &err);

	char **images = allocate(options->n_operands * sizeof(char *));
	for (size_t i = 0; i < options->n_operands; i++)
		images[i] = path_resolve(options->operands[i]);
	qsort(images, options->n_operands, sizeof(char *), by_path);

	int status = batch_run(
	        &(struct batch){options, options->n_operands, prepare, report, .context = images});
	for (size_t i = 0; i < options->n_operands; i++)
		free(images[i]);
	free(images);
	return status;
}
