#include "daemon/runner/buffers.h"

#include <inttypes.h>

bool buffers_init(struct buffers *buffers, struct context *context, struct window *window,
                  struct error *err)
{
	*buffers = (struct buffers){context,
	                            .pool = {.context = context, .timed_from = &window->timed_from},
	                            .transfer = {context, NULL, &window->bytes_moved},
	                            .regions.transfer = &buffers->transfer,
	                            .guard.context = context,
	                            .keep.pool = &buffers->pool};
	return pack_init(&buffers->pack, context, err);
}

static bool explain_shortage(const struct buffers *buffers, size_t index, struct error *err)
{
	if (err->kind == ERR_OUT_OF_MEMORY)
		error_format(err, ERR_OUT_OF_MEMORY,
		             "the device has no room for a buffer of %" PRIu64
		             " bytes; the job needs %" PRIu64 " of its %" PRIu64
		             ", of which kept buffers and other users hold some",
		             buffers->plan->buffers[index].size, plan_buffer_bytes(buffers->plan),
		             buffers->context->info.memory_bytes);
	return false;
}

static bool place(struct buffers *buffers, size_t index, struct error *err)
{
	const struct plan_buffer *buffer = &buffers->plan->buffers[index];
	bool needs_margins = buffer->is_exposed || plan_guards(buffers->plan, index);
	enum block_use use = buffer->keep    ? BLOCK_KEPT
	                     : needs_margins ? BLOCK_GUARDED
	                                     : BLOCK_PLAIN;
	struct block *block = buffer->source == SOURCE_KEPT
	                              ? keep_find(&buffers->keep, buffer->from)
	                              : pool_take(&buffers->pool, buffer->size, use, err);

	if (!block)
		return explain_shortage(buffers, index, err);
	buffers->slices[index] = block->slice;
	buffers->blocks[index] = buffer->is_alias ? NULL : block;
	return true;
}

static struct host_place source_of(const struct buffers *buffers, const struct plan_buffer *buffer)
{
	if (buffer->source == SOURCE_REGION)
		return (struct host_place){NULL, regions_find(&buffers->regions, buffer->from)->fd,
		                           buffer->from_offset};
	return (struct host_place){(char *)buffers->plan->data.data + buffer->from_offset, -1, 0};
}

/* Before anything runs, and again before anything is written. */
static bool check_regions(struct buffers *buffers, bool inputs_too, struct error *err)
{
	const struct regions *regions = &buffers->regions;

	for (size_t i = 0; i < buffers->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &buffers->plan->buffers[i];

		buffers->culprit = i;
		if (inputs_too && buffer->source == SOURCE_REGION &&
		    !region_holds(regions_find(regions, buffer->from), buffer->from_offset,
		                  buffer->size, err))
			return false;
		if (buffer->output == OUTPUT_REGION && !buffer->may_grow &&
		    !region_holds(regions_find(regions, buffer->to), buffer->to_offset,
		                  buffer->size, err))
			return inputs_too
			               ? false
			               : error_prefix(err, "it was truncated while the job ran: ");
	}
	return true;
}

static bool load_small(const struct buffers *buffers, size_t index, struct error *err)
{
	const struct plan_buffer *buffer = &buffers->plan->buffers[index];
	char *mirror = pack_mirror(&buffers->pack, buffers->slices[index]);

	if (buffer->source == SOURCE_INLINE || buffer->source == SOURCE_REGION)
		return transfer_on_host(TO_DEVICE, mirror, buffer->size, source_of(buffers, buffer),
		                        err);
	if (buffer->source == SOURCE_FILL) {
		const char *element = source_of(buffers, buffer).memory;
		size_t element_size = dtype_size(buffer->dtype);

		for (size_t at = 0; at < buffer->size; at += element_size)
			memcpy(mirror + at, element, element_size);
	}
	return true;
}

static bool load_large(struct buffers *buffers, size_t index, struct error *err)
{
	const struct plan_buffer *buffer = &buffers->plan->buffers[index];
	struct context *context = buffers->context;
	struct slice slice = buffers->slices[index];
	struct slice words = slice_part(slice, 0, roundup(slice.size, sizeof(uint32_t)));

	if (!slice.size)
		return true;
	switch (buffer->source) {
	case SOURCE_KEPT:
		return true;
	case SOURCE_FILL:
		return transfer_fill(&buffers->transfer, words, source_of(buffers, buffer).memory,
		                     dtype_size(buffer->dtype), err);
	case SOURCE_REGION:
		return region_move(&buffers->regions, regions_find(&buffers->regions, buffer->from),
		                   TO_DEVICE, slice, buffer->from_offset, err);
	case SOURCE_INLINE:
		return transfer_stream(&buffers->transfer, TO_DEVICE, slice,
		                       source_of(buffers, buffer), err);
	default:
		return context->backend->fill(context, words, 0, err);
	}
}

static bool load(struct buffers *buffers, size_t index, struct error *err)
{
	struct block *block = buffers->blocks[index];

	if (pack_holds(&buffers->pack, buffers->slices[index]))
		return load_small(buffers, index, err);
	return !block ||
	       (load_large(buffers, index, err) && guard_block(&buffers->guard, block, index, err));
}

bool buffers_load(struct buffers *buffers, const struct plan *plan, struct arena *arena,
                  struct error *err)
{
	buffers->plan = plan;
	buffers->slices = ARENA_NEW(arena, struct slice, plan->n_buffers);
	buffers->blocks = ARENA_NEW(arena, struct block *, plan->n_buffers);
	atomic_store_explicit(buffers->transfer.bytes_moved, 0, memory_order_relaxed);
	if (!check_regions(buffers, true, err))
		return false;

	guard_begin(&buffers->guard, plan);
	pack_lay_out(&buffers->pack, plan, buffers->slices, &buffers->guard);
	for (size_t i = 0; i < plan->n_buffers; i++) {
		buffers->culprit = i;
		if (!buffers->slices[i].memory && !place(buffers, i, err))
			return false;
	}
	for (size_t i = 0; i < plan->n_buffers; i++) {
		buffers->culprit = i;
		if (!load(buffers, i, err))
			return false;
		if (plan->buffers[i].source == SOURCE_REGION &&
		    !region_is_unchanged(regions_find(&buffers->regions, plan->buffers[i].from),
		                         plan->buffers[i].stamp, err))
			return false;
	}
	buffers->culprit = NOWHERE;
	return keep_back_up(&buffers->keep, plan, err) && pack_upload(&buffers->pack, err);
}

bool buffers_check(struct buffers *buffers, struct error *err)
{
	buffers->culprit = NOWHERE;
	return guard_fetch(&buffers->guard, err) && pack_download(&buffers->pack, err) &&
	       guard_check(&buffers->guard, &buffers->culprit, err);
}

static bool store(struct buffers *buffers, size_t index, struct bytes *outputs, struct error *err)
{
	const struct plan_buffer *buffer = &buffers->plan->buffers[index];
	struct slice slice = buffers->slices[index];
	struct region *region = NULL;
	struct host_place place;

	if (buffer->output == OUTPUT_REGION) {
		region = regions_find(&buffers->regions, buffer->to);
		place = (struct host_place){NULL, region->fd, buffer->to_offset};
	} else {
		place = (struct host_place){bytes_reserve(outputs, slice.size), -1, 0};
		bytes_commit(outputs, slice.size);
	}
	if (pack_holds(&buffers->pack, slice))
		return transfer_on_host(FROM_DEVICE, pack_mirror(&buffers->pack, slice), slice.size,
		                        place, err);
	if (region)
		return region_move(&buffers->regions, region, FROM_DEVICE, slice, place.offset,
		                   err) &&
		       buffers->context->backend->finish(buffers->context, err);
	return !slice.size || transfer_stream(&buffers->transfer, FROM_DEVICE, slice, place, err);
}

bool buffers_store(struct buffers *buffers, struct bytes *outputs, struct error *err)
{
	if (!check_regions(buffers, false, err))
		return false;
	for (size_t i = 0; i < buffers->plan->n_buffers; i++) {
		buffers->culprit = i;
		if (buffers->plan->buffers[i].output != OUTPUT_NONE &&
		    !store(buffers, i, outputs, err))
			return false;
	}
	return true;
}

/* Last first, so that each buffer gets the same block when the job is repeated. */
void buffers_release(struct buffers *buffers, bool succeeded)
{
	keep_drop_backups(&buffers->keep);
	for (size_t i = buffers->plan ? buffers->plan->n_buffers : 0; i-- > 0;) {
		const struct plan_buffer *buffer = &buffers->plan->buffers[i];

		if (buffer->source == SOURCE_KEPT)
			continue;
		if (succeeded && buffer->keep)
			keep_add(&buffers->keep, buffer->keep, buffers->blocks[i]);
		else
			pool_give(&buffers->pool, buffers->blocks[i]);
	}
	buffers->plan = NULL;
	buffers->culprit = NOWHERE;
}
