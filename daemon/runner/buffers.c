#include "daemon/runner/buffers.h"

#include <inttypes.h>
#include <stdlib.h>

#define SHARED_BYTES (256 * KIB)
#define MAX_SMALL_BYTES (32 * KIB)
/* Up to this, reading over the bus beats asking the device for a copy. */
#define MAX_READ_IN_PLACE 256

struct kept {
	uint64_t id;
	struct slice slice;
	UT_hash_handle hh;
};

bool buffers_init(struct buffers *buffers, struct context *context, _Atomic uint64_t *bytes_moved,
                  struct error *err)
{
	const struct backend *backend = context->backend;

	*buffers = (struct buffers){context, .pool.context = context, .guard.context = context,
	                            .transfer = {context, NULL, bytes_moved},
	                            .regions.transfer = &buffers->transfer};
	buffers->shared_dirty = SHARED_BYTES;
	buffers->shared = backend->allocate(context, MEMORY_MAPPED, SHARED_BYTES, err);
	if (buffers->shared)
		buffers->mirror = backend->allocate(context, MEMORY_HOST, SHARED_BYTES, err);
	return buffers->mirror;
}

static struct kept *find_kept(const struct buffers *buffers, uint64_t id)
{
	struct kept *kept;

	HASH_FIND(hh, buffers->kept, &id, sizeof(id), kept);
	if (!kept)
		abort();
	return kept;
}

void buffers_forget_kept(struct buffers *buffers, uint64_t id)
{
	struct kept *kept = find_kept(buffers, id);

	HASH_DEL(buffers->kept, kept);
	pool_give(&buffers->pool, kept->slice.memory);
	free(kept);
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
		             ", of which kept buffers and other users hold some",
		             plan->buffers[index].size, total, buffers->context->info.memory_bytes);
	return false;
}

static bool place_alone(struct buffers *buffers, size_t index, struct error *err)
{
	uint64_t size = buffers->plan->buffers[index].size;
	uint64_t margin = buffers->plan->is_guarded ? GUARD_BYTES : 0;

	buffers->slices[index] =
	        (struct slice){pool_take(&buffers->pool, size + 2 * margin, err), margin, size};
	return buffers->slices[index].memory || explain_shortage(buffers, index, err);
}

/* The first of the job's buffers that is the same kept one. */
static size_t first_alias(const struct plan *plan, size_t index)
{
	for (size_t i = 0; plan->buffers[index].source == SOURCE_KEPT && i < index; i++)
		if (plan->buffers[i].source == SOURCE_KEPT &&
		    plan->buffers[i].from == plan->buffers[index].from)
			return i;
	return index;
}

/* A kept buffer has no guards around it, so a guarded job works on a copy. */
static bool has_own_block(const struct buffers *buffers, size_t index)
{
	const struct plan *plan = buffers->plan;

	return plan->buffers[index].source == SOURCE_KEPT
	               ? plan->is_guarded && first_alias(plan, index) == index
	               : !is_small(buffers, index);
}

/* Sets how much of the shared block is used. */
static bool place(struct buffers *buffers, uint64_t *used, struct error *err)
{
	const struct plan *plan = buffers->plan;

	*used = 0;
	for (size_t i = 0; i < plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &plan->buffers[i];
		uint64_t room = roundup(MAX(buffer->size, 1), buffers->context->alignment);

		buffers->culprit = i;
		if (first_alias(plan, i) < i) {
			buffers->slices[i] = buffers->slices[first_alias(plan, i)];
		} else if (buffer->source == SOURCE_KEPT && !plan->is_guarded) {
			buffers->slices[i] = find_kept(buffers, buffer->from)->slice;
		} else if (!plan->is_guarded && !buffer->keep && room <= MAX_SMALL_BYTES &&
		           *used + room <= SHARED_BYTES) {
			buffers->slices[i] = (struct slice){buffers->shared, *used, buffer->size};
			*used += room;
		} else if (!place_alone(buffers, i, err)) {
			return false;
		}
	}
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
	char *mirror = mirror_of(buffers, index);

	if (buffer->source == SOURCE_INLINE || buffer->source == SOURCE_REGION)
		return transfer_on_host(TO_DEVICE, mirror, buffer->size, source_of(buffers, buffer),
		                        err);
	if (buffer->source == SOURCE_FILL) {
		const char *element = source_of(buffers, buffer).memory;

		for (size_t at = 0; at < buffer->size; at += buffer->element_size)
			memcpy(mirror + at, element, buffer->element_size);
	}
	return true;
}

static bool load_large(struct buffers *buffers, size_t index, struct error *err)
{
	const struct plan_buffer *buffer = &buffers->plan->buffers[index];
	struct context *context = buffers->context;
	struct slice slice = buffers->slices[index];
	struct slice block = {slice.memory, 0, slice.memory->size};

	if (buffer->source == SOURCE_KEPT)
		return !slice.size ||
		       context->backend->copy(context, slice,
		                              find_kept(buffers, buffer->from)->slice, err);
	if (buffer->source == SOURCE_FILL)
		return transfer_fill(&buffers->transfer, block, source_of(buffers, buffer).memory,
		                     buffer->element_size, err);

	/* The block's end is cleared too: a kernel that reads too far must not see an earlier job.
	 */
	uint64_t covered =
	        buffer->source == SOURCE_ZEROS ? 0 : slice.offset + slice.size - slice.size % 4;
	if (covered < block.size &&
	    !context->backend->fill(context, slice_part(block, covered, block.size - covered), 0,
	                            err))
		return false;
	if (buffer->source == SOURCE_REGION)
		return region_move(&buffers->regions, regions_find(&buffers->regions, buffer->from),
		                   TO_DEVICE, slice, buffer->from_offset, err);
	return buffer->source != SOURCE_INLINE || !slice.size ||
	       transfer_stream(&buffers->transfer, TO_DEVICE, slice, source_of(buffers, buffer),
	                       err);
}

bool buffers_load(struct buffers *buffers, const struct plan *plan, struct arena *arena,
                  struct error *err)
{
	struct context *context = buffers->context;
	uint64_t used;

	buffers->plan = plan;
	buffers->slices = ARENA_NEW(arena, struct slice, plan->n_buffers);
	atomic_store_explicit(buffers->transfer.bytes_moved, 0, memory_order_relaxed);
	if (!check_regions(buffers, true, err) || !place(buffers, &used, err))
		return false;

	uint64_t span = MAX(used, buffers->shared_dirty);
	memset(buffers->mirror->host, 0, span);
	for (size_t i = 0; i < plan->n_buffers; i++) {
		buffers->culprit = i;
		if (is_small(buffers, i) && !load_small(buffers, i, err))
			return false;
		if (has_own_block(buffers, i) &&
		    (!load_large(buffers, i, err) ||
		     (plan->is_guarded &&
		      !guard_write(&buffers->guard, buffers->slices[i], i, err))))
			return false;
	}
	buffers->culprit = NOWHERE;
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
	if (is_small(buffers, index))
		return transfer_on_host(FROM_DEVICE, mirror_of(buffers, index), slice.size, place,
		                        err);
	if (region)
		return region_move(&buffers->regions, region, FROM_DEVICE, slice, place.offset,
		                   err) &&
		       buffers->context->backend->finish(buffers->context, err);
	return !slice.size || transfer_stream(&buffers->transfer, FROM_DEVICE, slice, place, err);
}

bool buffers_check_guards(struct buffers *buffers, struct error *err)
{
	struct context *context = buffers->context;

	/* First on its own, so that a crash is not blamed on a buffer. */
	if (!buffers->plan->is_guarded || !context->backend->finish(context, err))
		return !buffers->plan->is_guarded;
	for (size_t i = 0; i < buffers->plan->n_buffers; i++) {
		buffers->culprit = i;
		if (has_own_block(buffers, i) &&
		    !guard_check(&buffers->guard, buffers->slices[i], i, err))
			return false;
	}
	buffers->culprit = NOWHERE;
	return true;
}

static bool return_kept_copies(const struct buffers *buffers, struct error *err)
{
	for (size_t i = 0; i < buffers->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &buffers->plan->buffers[i];

		if (buffer->source == SOURCE_KEPT && buffer->size && has_own_block(buffers, i) &&
		    !slice_copy(buffers->context, TO_DEVICE,
		                find_kept(buffers, buffer->from)->slice, buffers->slices[i], err))
			return false;
	}
	return true;
}

bool buffers_store(struct buffers *buffers, struct bytes *outputs, struct error *err)
{
	if (!buffers_check_guards(buffers, err) || !return_kept_copies(buffers, err) ||
	    !fetch_small_outputs(buffers, err) || !check_regions(buffers, false, err))
		return false;
	for (size_t i = 0; i < buffers->plan->n_buffers; i++) {
		buffers->culprit = i;
		if (buffers->plan->buffers[i].output != OUTPUT_NONE &&
		    !store(buffers, i, outputs, err))
			return false;
	}
	return true;
}

void buffers_release(struct buffers *buffers, bool succeeded)
{
	for (size_t i = 0; buffers->plan && i < buffers->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &buffers->plan->buffers[i];
		struct memory *block = buffers->slices[i].memory;

		if (!has_own_block(buffers, i))
			continue;
		if (succeeded && buffer->keep) {
			struct kept *kept = allocate(sizeof(*kept));

			*kept = (struct kept){buffer->keep, .slice = buffers->slices[i]};
			HASH_ADD(hh, buffers->kept, id, sizeof(kept->id), kept);
		} else {
			pool_give(&buffers->pool, block);
		}
	}
	buffers->plan = NULL;
	buffers->culprit = NOWHERE;
}
