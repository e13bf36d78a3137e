#include "daemon/runner/keep.h"

#include <stdlib.h>
#include <uthash.h>

/* A job may take this share of the device and still have room for its backups and for timing. */
enum { ROOMY_SHARE = 4 };

struct kept {
	uint64_t id;
	struct block *block;
	UT_hash_handle hh;
};

struct backup {
	struct slice live;
	struct block *copy;
};

void keep_add(struct keep *keep, uint64_t id, struct block *block)
{
	struct kept *kept = allocate(sizeof(*kept));

	*kept = (struct kept){id, .block = block};
	HASH_ADD(hh, keep->table, id, sizeof(id), kept);
}

static struct kept *find(const struct keep *keep, uint64_t id)
{
	struct kept *kept;

	HASH_FIND(hh, keep->table, &id, sizeof(id), kept);
	if (!kept)
		abort();
	return kept;
}

struct block *keep_find(const struct keep *keep, uint64_t id)
{
	return find(keep, id)->block;
}

void keep_forget(struct keep *keep, uint64_t id)
{
	struct kept *kept = find(keep, id);

	HASH_DEL(keep->table, kept);
	pool_give(keep->pool, kept->block);
	free(kept);
}

static struct backup *backups_of(const struct keep *keep, size_t *count)
{
	*count = keep->backups.size / sizeof(struct backup);
	return (struct backup *)keep->backups.data;
}

static bool compares(const struct plan *plan)
{
	for (size_t i = 0; i < plan->n_commands; i++)
		if (plan->commands[i].kind == COMMAND_CHECK)
			return true;
	return false;
}

bool keep_back_up(struct keep *keep, const struct plan *plan, struct error *err)
{
	struct context *context = keep->pool->context;

	if (!keep->table || !compares(plan) ||
	    plan_buffer_bytes(plan) > context->info.memory_bytes / ROOMY_SHARE)
		return true;
	for (size_t i = 0; i < plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &plan->buffers[i];

		if (buffer->source != SOURCE_KEPT || buffer->is_alias || !buffer->is_exposed ||
		    buffer->is_written || !buffer->size)
			continue;
		struct backup backup = {keep_find(keep, buffer->from)->slice,
		                        pool_take(keep->pool, buffer->size, BLOCK_OPTIONAL, err)};
		if (!backup.copy)
			return err->kind == ERR_OUT_OF_MEMORY;
		bytes_append(&keep->backups, &backup, sizeof(backup));
		if (!context->backend->copy(context, backup.copy->slice, backup.live, err))
			return false;
	}
	keep->is_backed_up = true;
	return true;
}

bool keep_restore(const struct keep *keep, struct error *err)
{
	struct context *context = keep->pool->context;
	size_t count;
	const struct backup *backups = backups_of(keep, &count);

	for (size_t i = 0; i < count; i++)
		if (!context->backend->copy(context, backups[i].live, backups[i].copy->slice, err))
			return false;
	return context->backend->finish(context, err);
}

void keep_drop_backups(struct keep *keep)
{
	size_t count;
	const struct backup *backups = backups_of(keep, &count);

	for (size_t i = 0; i < count; i++)
		pool_give(keep->pool, backups[i].copy);
	bytes_clear(&keep->backups);
	keep->is_backed_up = false;
}
