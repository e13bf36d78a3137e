#include "client/gpuctl/ledger.h"

#include <stdlib.h>
#include <utlist.h>

struct ledger_entry {
	char *path;
	size_t writer;
	bool has_failed;
	struct ledger_entry *next;
};

struct search {
	struct ledger_entry **entries;
	size_t index;
	bool is_blocked;
	const char *stale;
	const char *broken_texts;
};

static const struct ledger_entry *find(const struct ledger_entry *entry, const char *path)
{
	while (entry && strcmp(entry->path, path) != 0)
		entry = entry->next;
	return entry;
}

static bool is_named_in(const char *text, const char *path)
{
	const char *kept_name = strchr(path, '"');

	return text && strstr(text, kept_name ? kept_name : basename(path));
}

static void check_path(void *context, const char *path, enum path_use use)
{
	struct search *search = context;
	const struct ledger_entry *entry = find(*search->entries, path);

	search->is_blocked |= entry && !entry->has_failed;
	if (use == PATH_READ &&
	    ((entry && entry->has_failed) || is_named_in(search->broken_texts, path)))
		search->stale = path;
}

static void note_path(void *context, const char *path, enum path_use use)
{
	struct search *search = context;
	struct ledger_entry *entry;

	if (use != PATH_WRITTEN)
		return;
	entry = (struct ledger_entry *)find(*search->entries, path);
	if (!entry) {
		entry = allocate(sizeof(*entry));
		entry->path = string_copy(path);
		LL_PREPEND(*search->entries, entry);
	}
	entry->writer = search->index;
	entry->has_failed = false;
}

/* Kept buffers count as files, under names that no resolved path has. */
static const char *kept_path(struct job_file *job, const char *name)
{
	return arena_format(&job->arena, "the kept buffer \"%s\"", name);
}

static void list_uses(struct job_file *job,
                      void (*visit)(void *context, const char *path, enum path_use use),
                      struct search *search)
{
	const cJSON *buffer;

	job_file_list_paths(job, visit, search);
	cJSON_ArrayForEach (buffer, json_get(job->json, "buffers")) {
		const char *from = json_get_string(buffer, "from");
		const char *keep = json_get_string(buffer, "keep");

		if (from)
			visit(search, kept_path(job, from), PATH_READ);
		if (from && cJSON_GetArraySize(json_get(job->json, "steps")))
			visit(search, kept_path(job, from), PATH_WRITTEN);
		if (keep)
			visit(search, kept_path(job, keep), PATH_WRITTEN);
	}
}

bool ledger_blocks(const struct ledger *ledger, struct job_file *job)
{
	struct search search = {.entries = &(struct ledger_entry *){ledger->entries}};

	if (ledger->entries)
		list_uses(job, check_path, &search);
	return search.is_blocked;
}

bool ledger_enter(struct ledger *ledger, struct job_file *job, size_t index, struct error *err)
{
	struct search search = {&ledger->entries, .index = index,
	                        .broken_texts = ledger->broken_texts.data};

	list_uses(job, check_path, &search);
	list_uses(job, note_path, &search);
	return !search.stale ||
	       error_set(err, ERR_LOST, "an earlier job that may write %s has failed",
	                 search.stale);
}

void ledger_enter_broken(struct ledger *ledger, const struct job_file *job)
{
	if (job->broken_text)
		bytes_append_string(&ledger->broken_texts, job->broken_text);
}

void ledger_settle(struct ledger *ledger, size_t index, bool succeeded)
{
	for (struct ledger_entry **link = &ledger->entries; *link;) {
		struct ledger_entry *entry = *link;

		entry->has_failed |= entry->writer == index;
		if (entry->writer == index && succeeded) {
			*link = entry->next;
			free(entry->path);
			free(entry);
		} else {
			link = &entry->next;
		}
	}
}

void ledger_free(struct ledger *ledger)
{
	while (ledger->entries)
		ledger_settle(ledger, ledger->entries->writer, true);
	bytes_free(&ledger->broken_texts);
}
