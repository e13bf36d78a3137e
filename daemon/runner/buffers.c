#include "daemon/runner/buffers.h"

#include <inttypes.h>

#define SHARED_BYTES (256 * KIB)
#define MAX_SMALL_BYTES (32 * KIB)
/* Up to this, reading over the bus beats asking the device for a copy. */
#define MAX_READ_IN_PLACE 256

bool buffers_init(struct buffers *buffers, struct context *context, struct error *err)
{
	const struct backend *backend = context->backend;

	*buffers = (struct buffers){context, .pool.context = context, .transfer.context = context};
	buffers->shared_dirty = SHARED_BYTES;
	buffers->shared = backend->allocate(context, MEMORY_MAPPED, SHARED_BYTES, err);
	if (buffers->shared)
		buffers->mirror = backend->allocate(context, MEMORY_HOST, SHARED_BYTES, err);
	return buffers->mirror;
}

static bool is_small(const struct buffers *buffers, size_t index)
{
	return buffers->slices[index].memory == buffers->shared;
}

static char *mirror_of(const struct buffers *buffers, size_t index)
{
	return (char *)buffers->mirror->host + buffers->slices[index].offset;
}

static bool explain_shortage(const struct buffers *buffers, size_t index, struct error *err)
{
	const struct plan *plan = buffers->plan;
	uint64_t total = 0;

	for (size_t i = 0; i < plan->n_buffers; i++)
		total += plan->buffers[i].size;
	if (err->kind == ERR_OUT_OF_MEMORY)
		error_format(err, ERR_OUT_OF_MEMORY,
		             "the device has no room for a buffer of %" PRIu64
		             " bytes; the job needs %" PRIu64 " of its %" PRIu64
		             ", and others hold the rest",
		             plan->buffers[index].size, total, buffers->context->info.memory_bytes);
	return false;
}

/* Sets how much of the shared block is used. */
static bool place(struct buffers *buffers, uint64_t *used, struct error *err)
{
	const struct plan *plan = buffers->plan;

	*used = 0;
	for (size_t i = 0; i < plan->n_buffers; i++) {
		uint64_t size = plan->buffers[i].size;
		struct slice *slice = &buffers->slices[i];

		if (size <= MAX_SMALL_BYTES && *used + MAX(size, 1) <= SHARED_BYTES) {
			*slice = (struct slice){buffers->shared, *used, size};
			*used += roundup(MAX(size, 1), buffers->context->alignment);
			continue;
		}
		*slice = (struct slice){pool_take(&buffers->pool, size, err), 0, size};
		if (!slice->memory)
			return explain_shortage(buffers, i, err);
	}
	return true;
}

static const char *data_of(const struct plan *plan, size_t index)
{
	return (const char *)plan->data.data + plan->buffers[index].data;
}

static void load_small(const struct buffers *buffers, size_t index)
{
	const struct plan_buffer *buffer = &buffers->plan->buffers[index];
	const char *data = data_of(buffers->plan, index);
	char *mirror = mirror_of(buffers, index);

	if (buffer->source == SOURCE_INLINE)
		memcpy(mirror, data, buffer->size);
	for (size_t at = 0; buffer->source == SOURCE_FILL && at < buffer->size;
	     at += buffer->element_size)
		memcpy(mirror + at, data, buffer->element_size);
}

static bool load_large(struct buffers *buffers, size_t index, struct error *err)
{
	const struct plan_buffer *buffer = &buffers->plan->buffers[index];
	const char *data = data_of(buffers->plan, index);
	struct context *context = buffers->context;
	struct slice slice = buffers->slices[index];
	struct slice block = {slice.memory, 0, slice.memory->size};

	if (buffer->source == SOURCE_FILL)
		return transfer_fill(&buffers->transfer, block, data, buffer->element_size, err);

	/* The block's end is cleared too: a kernel that reads too far must not see an earlier job.
	 */
	uint64_t covered = buffer->source == SOURCE_ZEROS ? 0 : slice.size - slice.size % 4;
	if (covered < block.size &&
	    !context->backend->fill(context, slice_part(block, covered, block.size - covered), 0,
	                            err))
		return false;
	return buffer->source == SOURCE_ZEROS || transfer_up(&buffers->transfer, slice, data, err);
}

bool buffers_load(struct buffers *buffers, const struct plan *plan, struct arena *arena,
                  struct error *err)
{
	struct context *context = buffers->context;
	uint64_t used;

	buffers->plan = plan;
	buffers->slices = ARENA_NEW(arena, struct slice, plan->n_buffers);
	if (!place(buffers, &used, err))
		return false;

	uint64_t span = MAX(used, buffers->shared_dirty);
	memset(buffers->mirror->host, 0, span);
	for (size_t i = 0; i < plan->n_buffers; i++)
		if (is_small(buffers, i))
			load_small(buffers, i);
		else if (!load_large(buffers, i, err))
			return false;
	buffers->shared_dirty = used;
	if (buffers->shared->host) {
		memcpy(buffers->shared->host, buffers->mirror->host, span);
		return true;
	}
	return !span || context->backend->copy(context, (struct slice){buffers->shared, 0, span},
	                                       (struct slice){buffers->mirror, 0, span}, err);
}

/* Waits for the device, and brings the small outputs into the mirror. */
static bool fetch_small_outputs(const struct buffers *buffers, struct error *err)
{
	struct context *context = buffers->context;
	struct slice from = {buffers->shared, SHARED_BYTES, 0};

	for (size_t i = 0; i < buffers->plan->n_buffers; i++) {
		const struct slice *slice = &buffers->slices[i];

		if (buffers->plan->buffers[i].output != OUTPUT_NONE && is_small(buffers, i)) {
			from.offset = MIN(from.offset, slice->offset);
			from.size = slice->offset + slice->size - from.offset;
		}
	}

	struct slice to = {buffers->mirror, from.offset, from.size};
	bool in_place = from.memory->host && from.size <= MAX_READ_IN_PLACE;
	if ((from.size && !in_place && !context->backend->copy(context, to, from, err)) ||
	    !context->backend->finish(context, err))
		return false;
	if (in_place)
		memcpy((char *)to.memory->host + to.offset, (char *)from.memory->host + from.offset,
		       from.size);
	return true;
}

bool buffers_store(struct buffers *buffers, struct bytes *outputs, struct error *err)
{
	if (!fetch_small_outputs(buffers, err))
		return false;
	for (size_t i = 0; i < buffers->plan->n_buffers; i++) {
		struct slice slice = buffers->slices[i];

		if (buffers->plan->buffers[i].output == OUTPUT_NONE)
			continue;
		char *output = bytes_reserve(outputs, slice.size);
		if (is_small(buffers, i))
			memcpy(output, mirror_of(buffers, i), slice.size);
		else if (!transfer_down(&buffers->transfer, output, slice, err))
			return false;
		bytes_commit(outputs, slice.size);
	}
	return true;
}

void buffers_release(struct buffers *buffers)
{
	for (size_t i = 0; buffers->plan && i < buffers->plan->n_buffers; i++)
		if (!is_small(buffers, i))
			pool_give(&buffers->pool, buffers->slices[i].memory);
	buffers->plan = NULL;
}
