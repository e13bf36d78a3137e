#include "client/lib/jobfile/levels.h"

#include <inttypes.h>
#include <math.h>

#define IMAGE "image"
#define CHAIN "chain"

enum { MAX_LEVELS = 32 };

bool levels_describe(struct job_file *file, const struct gpud_mipmap *mipmap, struct error *err)
{
	struct gpud_mipmap *copy = arena_copy(&file->arena, mipmap, sizeof(*mipmap));
	cJSON *step = cJSON_CreateObject();

	copy->image = arena_string(&file->arena, mipmap->image ?: "");
	copy->folder = arena_string(&file->arena, mipmap->folder ?: ".");
	file->mipmap = copy;
	file->json = cJSON_CreateObject();

	cJSON *buffers = cJSON_AddObjectToObject(file->json, "buffers");
	cJSON_AddStringToObject(cJSON_AddObjectToObject(buffers, IMAGE), "file", copy->image);
	cJSON_AddObjectToObject(buffers, CHAIN);
	cJSON_AddItemToArray(cJSON_AddArrayToObject(file->json, "steps"), step);
	cJSON_AddStringToObject(step, "op", "mipmap");
	cJSON_AddItemToObject(step, "args", cJSON_CreateStringArray((const char *[]){IMAGE}, 1));
	cJSON_AddStringToObject(step, "out", CHAIN);
	if (mipmap->is_raw)
		cJSON_AddStringToObject(step, "color", "raw");
	return job_file_capture(file, CHAIN, err);
}

static bool write_level(struct job_file *file, const struct array *chain, cJSON *level,
                        struct draft *draft, struct error *err)
{
	const cJSON *shape = json_get(level, "shape");
	struct array image = {chain->dtype, .rank = 3};

	for (int i = 0; i < 3; i++)
		image.sides[i] = (uint64_t)cJSON_GetNumberValue(cJSON_GetArrayItem(shape, i));
	image.data =
	        chain->data + (uint64_t)json_get_number(level, "offset") * dtype_size(chain->dtype);

	char *path = arena_format(&file->arena, "%s/mip_%" PRIu64 "x%" PRIu64 "_%s",
	                          file->mipmap->folder, image.sides[1], image.sides[0],
	                          basename(file->mipmap->image));
	cJSON_DeleteItemFromObjectCaseSensitive(level, "offset");
	cJSON_AddStringToObject(level, "file", path);
	return (draft_open(draft, path, err) && array_measure(&image, err) &&
	        job_file_write_level(file, &image, draft->fd, err) && draft_finish(draft, err)) ||
	       error_prefix(err, "%s: ", path);
}

/* Links in the folder can lead two levels to one file, or a level to any of the images. */
static bool check_place(const struct gpud_mipmap *mipmap, const struct draft *drafts, size_t last,
                        struct error *err)
{
	bool is_taken = mipmap->is_spared && mipmap->is_spared(mipmap->context, drafts[last].path);

	for (size_t i = 0; i < last; i++)
		is_taken |= draft_collides(&drafts[i], &drafts[last]);
	return !is_taken ||
	       error_set(err, ERR_INVALID,
	                 "a link leads a level to %s, which is an image or another level",
	                 drafts[last].path);
}

bool levels_write(struct job_file *file, cJSON *result, struct error *err)
{
	const cJSON *levels = json_get(cJSON_GetArrayItem(json_get(result, "steps"), 0), "levels");
	uint64_t started_at = monotonic_ns();
	const struct array *chain = job_file_captured(file, CHAIN, result, err);
	struct draft drafts[MAX_LEVELS];
	size_t count = 0;
	bool ok = chain;

	for (cJSON *level = cJSON_GetArrayItem(levels, 0); ok && level && count < MAX_LEVELS;
	     level = level->next, count++)
		ok = write_level(file, chain, level, &drafts[count], err) &&
		     check_place(file->mipmap, drafts, count, err);
	for (size_t i = 0; ok && i < count; i++)
		ok = draft_publish(&drafts[i], err);
	for (size_t i = 0; ok && i < count; i++)
		ok = draft_sync_folder(&drafts[i], i ? &drafts[i - 1] : NULL, err);
	for (size_t i = 0; i < count; i++)
		draft_close(&drafts[i]);
	cJSON_AddItemToObject(
	        result, "shape",
	        cJSON_Duplicate(json_get(json_get(json_get(file->json, "buffers"), IMAGE), "shape"),
	                        true));
	cJSON_AddNumberToObject(json_get(result, "phases_us"), "write",
	                        round((double)(monotonic_ns() - started_at) / NS_PER_US));
	return ok;
}
