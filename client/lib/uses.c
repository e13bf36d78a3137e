#include "client/lib/uses.h"

#include <stdlib.h>

#include "base/path.h"

enum { MAX_USES_A_BUFFER = 5 };

static bool is_in_place(const struct use *use)
{
	return use->kind == USE_KEPT ||
	       (use->kind == USE_ARRAY && use->access != USE_STRAY && view_is_shared(use->view));
}

static void add(struct uses *uses, struct use use)
{
	bool reads = use.access & USE_READS;

	uses->list[uses->count++] = use;
	uses->n_files += use.kind == USE_FILE;
	uses->reads_files |= use.kind == USE_FILE && reads;
	uses->reads_in_place |= is_in_place(&use) && reads;
	uses->may_block |=
	        use.kind == USE_FILE || (use.kind == USE_ARRAY && (!reads || is_in_place(&use)));
}

static void add_array(struct uses *uses, const struct view *view, unsigned access)
{
	if (view)
		add(uses, (struct use){USE_ARRAY, access, .view = view});
}

static void add_kept(struct uses *uses, const char *name, unsigned access, struct arena *arena)
{
	if (name)
		add(uses, (struct use){USE_KEPT, access, .name = arena_string(arena, name)});
}

static void add_file(struct uses *uses, const cJSON *value, unsigned access, struct job_file *file)
{
	struct error ignored;
	const char *path;

	if (!cJSON_IsString(value) ||
	    !job_file_path(file, &(struct reader){NULL, &file->arena, &ignored}, value, &path))
		return;

	char *resolved = path_resolve(path);
	add(uses, (struct use){USE_FILE, access, .name = arena_string(&file->arena, resolved)});
	free(resolved);
}

void uses_list(struct uses *uses, const cJSON *job, const struct job_args *arguments,
               struct job_file *file)
{
	const cJSON *buffers = json_get(job, "buffers");
	const cJSON *steps = json_get(job, "steps");
	unsigned from_access = USE_READS | (steps && steps->child ? USE_MAY_WRITE : 0);
	struct arena *arena = &file->arena;
	const cJSON *buffer;

	uses->list = ARENA_NEW(arena, struct use,
	                       (size_t)cJSON_GetArraySize(buffers) * MAX_USES_A_BUFFER +
	                               arguments->count);
	cJSON_ArrayForEach (buffer, buffers) {
		const cJSON *output = json_get(buffer, "output");

		add_array(uses, arguments_find_view(arguments, json_get(buffer, "data")),
		          USE_READS);
		add_file(uses, json_get(buffer, "file"), USE_READS, file);
		add_kept(uses, json_get_string(buffer, "from"), from_access, arena);
		add_kept(uses, json_get_string(buffer, "keep"), USE_WRITES, arena);
		/* A buffer has one of these three at most. */
		add_array(uses, arguments_find_view(arguments, output), USE_WRITES);
		add_file(uses, output, USE_WRITES, file);
		add_kept(uses, json_get_string(output, "kept"), USE_READS | USE_MAY_WRITE, arena);
	}
	for (size_t i = 0; i < arguments->count; i++)
		if (arguments->list[i].kind == ARG_ARRAY && !arguments->list[i].is_used)
			add_array(uses, arguments->list[i].view, USE_STRAY);
}

bool use_overlaps(const struct use *one, const struct use *other)
{
	if (one->kind != other->kind)
		return false;
	return one->kind == USE_ARRAY ? view_overlaps(one->view, other->view)
	                              : !strcmp(one->name, other->name);
}

static bool conflicts(const struct use *earlier, const struct use *later)
{
	bool is_under_way = earlier->access & (USE_WRITES | USE_STRAY) ||
	                    (is_in_place(earlier) && later->access & USE_WRITES);

	return is_under_way && later->access != USE_STRAY &&
	       !(is_in_place(earlier) && is_in_place(later)) && use_overlaps(earlier, later);
}

bool uses_conflict(const struct uses *earlier, const struct uses *later)
{
	for (size_t i = 0; i < earlier->count; i++)
		for (size_t j = 0; j < later->count; j++)
			if (conflicts(&earlier->list[i], &later->list[j]))
				return true;
	return false;
}
