#include "daemon/runner/pack.h"

#define PACK_BYTES (2 * MIB)
#define MAX_SMALL_BYTES (32 * KIB)
/* A block of 256 threads that overruns a tiny buffer of floats stays in its zone. */
#define MIN_ZONE_BYTES KIB
/* Up to this, reading over the bus beats asking the device for a copy. */
#define MAX_READ_IN_PLACE 256

bool pack_init(struct pack *pack, struct context *context, struct error *err)
{
	const struct backend *backend = context->backend;
	uint64_t size = roundup(PACK_BYTES, context->page_size);

	*pack = (struct pack){context, .stale_from = size};
	pack->device = backend->allocate(context, MEMORY_MAPPED, size, err);
	if (pack->device)
		pack->mirror = backend->allocate(context, MEMORY_HOST, size, err);
	return pack->mirror &&
	       backend->fill(context, (struct slice){pack->device, 0, size}, 0, err) &&
	       backend->finish(context, err);
}

static bool is_small(const struct plan *plan, const struct plan_buffer *buffer)
{
	return buffer->size <= MAX_SMALL_BYTES && buffer->source != SOURCE_KEPT && !buffer->keep &&
	       plan->guard != GUARD_ALL;
}

static void want_back(struct pack *pack, uint64_t start, uint64_t end)
{
	pack->fetch_start = MIN(pack->fetch_start, start);
	pack->fetch_end = MAX(pack->fetch_end, end);
}

/* Every byte of a zone crosses the bus twice, so tiny buffers get less than a whole one. */
static uint64_t zone_for(const struct plan_buffer *buffer)
{
	if (!buffer->is_exposed)
		return 0;
	return roundup(MIN(MAX(buffer->size, MIN_ZONE_BYTES), ZONE_BYTES), SLICE_ALIGNMENT);
}

static void add(struct pack *pack, size_t index, struct slice *slice, struct guard *guard)
{
	const struct plan_buffer *buffer = &guard->plan->buffers[index];
	uint64_t end = pack->start;
	uint64_t before = zone_for(buffer);
	uint64_t after = before && end == pack->device->size ? ZONE_BYTES : before;
	uint64_t room = before + roundup(MAX(buffer->size, 1), pack->context->alignment) + after;

	if (room > end)
		return;
	pack->start = end - room;
	*slice = (struct slice){pack->device, pack->start + before, buffer->size};
	memset((char *)pack->mirror->host + pack->start, 0, room);
	if (buffer->output != OUTPUT_NONE)
		want_back(pack, slice->offset, slice->offset + slice->size);
	if (plan_guards(guard->plan, index)) {
		guard_mirrored(guard, index, pack_mirror(pack, *slice),
		               (uint64_t[]){before, room - before - buffer->size});
		want_back(pack, pack->start, end);
	}
}

void pack_lay_out(struct pack *pack, const struct plan *plan, struct slice *slices,
                  struct guard *guard)
{
	if (pack->was_unguarded && plan->guard != GUARD_NONE)
		pack->stale_from = 0;
	pack->was_unguarded = plan->guard == GUARD_NONE;
	pack->start = pack->fetch_start = pack->device->size;
	pack->fetch_end = 0;
	for (int exposed = true; exposed >= false; exposed--)
		for (size_t i = plan->n_buffers; i-- > 0;)
			if (plan->buffers[i].is_exposed == exposed &&
			    is_small(plan, &plan->buffers[i]))
				add(pack, i, &slices[i], guard);
}

/* What the last job had in front of this one's buffers is cleared with the same copy. */
bool pack_upload(struct pack *pack, struct error *err)
{
	uint64_t from = MIN(pack->start, pack->stale_from);
	struct slice device = {pack->device, from, pack->device->size - from};
	struct slice mirror = {pack->mirror, from, device.size};

	memset(pack_mirror(pack, device), 0, pack->start - from);
	pack->stale_from = pack->start;
	if (!pack->device->host)
		return !device.size ||
		       pack->context->backend->copy(pack->context, device, mirror, err);
	memcpy((char *)pack->device->host + from, pack_mirror(pack, device), device.size);
	return true;
}

bool pack_download(const struct pack *pack, struct error *err)
{
	struct context *context = pack->context;
	uint64_t size =
	        pack->fetch_end > pack->fetch_start ? pack->fetch_end - pack->fetch_start : 0;
	struct slice device = {pack->device, pack->fetch_start, size};
	struct slice mirror = {pack->mirror, pack->fetch_start, size};
	bool in_place = pack->device->host && size <= MAX_READ_IN_PLACE;

	if ((size && !in_place && !context->backend->copy(context, mirror, device, err)) ||
	    !context->backend->finish(context, err))
		return false;
	if (in_place)
		memcpy(pack_mirror(pack, device), (char *)pack->device->host + device.offset, size);
	return true;
}
