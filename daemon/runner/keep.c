#include "daemon/runner/keep.h"

#include <stdlib.h>
#include <unistd.h>
#include <uthash.h>

/* A job may take this share of the device and still have room for its backups and for timing. */
enum { ROOMY_SHARE = 4 };

struct kept_block {
	uint64_t id;
	struct block *block; /* NULL until a read-only one is used */
	bool is_shared;
	int fd;
	UT_hash_handle hh;
};

struct backup {
	struct slice live;
	struct block *copy;
};

static struct kept_block *add(struct keep *keep, uint64_t id)
{
	struct kept_block *kept = allocate(sizeof(*kept));

	*kept = (struct kept_block){.id = id};
	HASH_ADD(hh, keep->table, id, sizeof(id), kept);
	return kept;
}

void keep_add(struct keep *keep, uint64_t id, struct block *block)
{
	add(keep, id)->block = block;
	keep->n_writable++;
}

bool keep_share(struct keep *keep, const struct block *block, struct error *err)
{
	struct context *context = keep->pool->context;
	int fd = context->backend->share(context, block->slice.memory, err);
	bool ok = fd >= 0 && (link_send_descriptor(keep->pool->link, fd) ||
	                      error_set(err, ERR_INTERNAL, "cannot pass a kept buffer on: %m"));

	close(fd);
	if (!ok)
		err->kind = ERR_INTERNAL;
	return ok;
}

void keep_add_shared(struct keep *keep, uint64_t id, int fd)
{
	struct kept_block *kept = add(keep, id);

	kept->is_shared = true;
	kept->fd = fd;
}

static struct kept_block *find(const struct keep *keep, uint64_t id)
{
	struct kept_block *kept;

	HASH_FIND(hh, keep->table, &id, sizeof(id), kept);
	if (!kept)
		abort();
	return kept;
}

struct block *keep_find(struct keep *keep, uint64_t id, uint64_t size, struct error *err)
{
	struct kept_block *kept = find(keep, id);

	if (!kept->block)
		kept->block = pool_adopt(keep->pool, kept->fd, size, err);
	return kept->block;
}

/* The last word goes whole, since the margins are filled only from the next one on. */
bool keep_make_shareable(struct keep *keep, uint64_t id, struct error *err)
{
	struct context *context = keep->pool->context;
	struct kept_block *kept = find(keep, id);
	struct block *old = kept->block;

	if (kept->is_shared || old->is_shared)
		return true;

	uint64_t size = roundup(old->slice.size, sizeof(uint32_t));
	struct block *block = pool_take(keep->pool, old->slice.size, BLOCK_SHARED, true, err);
	bool ok = block &&
	          (!size || context->backend->copy(context, slice_part(block->slice, 0, size),
	                                           slice_part(old->slice, 0, size), err)) &&
	          context->backend->finish(context, err);
	kept->block = ok ? block : old;
	pool_give(keep->pool, ok ? old : block);
	return ok;
}

void keep_forget(struct keep *keep, uint64_t id)
{
	struct kept_block *kept = find(keep, id);

	HASH_DEL(keep->table, kept);
	pool_give(keep->pool, kept->block);
	if (kept->is_shared)
		close(kept->fd);
	else
		keep->n_writable--;
	free(kept);
}

static struct backup *list_of(const struct backups *backups, size_t *count)
{
	*count = backups->list.size / sizeof(struct backup);
	return (struct backup *)backups->list.data;
}

static bool compares(const struct plan *plan)
{
	for (size_t i = 0; i < plan->n_commands; i++)
		if (plan->commands[i].kind == COMMAND_CHECK)
			return true;
	return false;
}

bool keep_back_up(struct keep *keep, const struct plan *plan, const struct plan_run *run,
                  struct backups *backups, struct error *err)
{
	struct context *context = keep->pool->context;

	if (!keep->n_writable || !compares(plan) ||
	    plan_buffer_bytes(plan) > context->info.memory_bytes / ROOMY_SHARE)
		return true;
	for (size_t i = 0; i < plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &plan->buffers[i];

		if (buffer->source != SOURCE_KEPT || buffer->is_alias || !buffer->is_exposed ||
		    buffer->is_written || buffer->is_readonly || !buffer->size)
			continue;
		struct backup backup = {
		        find(keep, run->buffers[i].from)->block->slice,
		        pool_take(keep->pool, buffer->size, BLOCK_PLAIN, false, err)};
		if (!backup.copy)
			return err->kind == ERR_OUT_OF_MEMORY;
		bytes_append(&backups->list, &backup, sizeof(backup));
		if (!context->backend->copy(context, backup.copy->slice, backup.live, err))
			return false;
	}
	backups->are_complete = true;
	return true;
}

bool keep_restore(const struct keep *keep, const struct backups *backups, struct error *err)
{
	struct context *context = keep->pool->context;
	size_t count;
	const struct backup *list = list_of(backups, &count);

	for (size_t i = 0; i < count; i++)
		if (!context->backend->copy(context, list[i].live, list[i].copy->slice, err))
			return false;
	return !count || context->backend->finish(context, err);
}

void keep_drop_backups(struct keep *keep, struct backups *backups)
{
	size_t count;
	const struct backup *list = list_of(backups, &count);

	for (size_t i = 0; i < count; i++)
		pool_give(keep->pool, list[i].copy);
	bytes_free(&backups->list);
	backups->are_complete = false;
}
