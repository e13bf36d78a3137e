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
};

static const struct ledger_entry *find(const struct ledger_entry *entry, const char *path)
{
	while (entry && strcmp(entry->path, path) != 0)
		entry = entry->next;
	return entry;
}

static void check_path(void *context, const char *path, enum path_use use)
{
	struct search *search = context;
	const struct ledger_entry *entry = find(*search->entries, path);

	search->is_blocked |= entry && !entry->has_failed;
	if (entry && entry->has_failed && use == PATH_READ)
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

bool ledger_blocks(const struct ledger *ledger, struct job_file *job)
{
	struct search search = {.entries = &(struct ledger_entry *){ledger->entries}};

	if (ledger->entries)
		job_file_list_paths(job, check_path, &search);
	return search.is_blocked;
}

bool ledger_enter(struct ledger *ledger, struct job_file *job, size_t index, struct error *err)
{
	struct search search = {&ledger->entries, .index = index};

	job_file_list_paths(job, check_path, &search);
	job_file_list_paths(job, note_path, &search);
	return !search.stale ||
	       error_set(err, ERR_LOST, "an earlier job was to write %s, and failed", search.stale);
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
}
