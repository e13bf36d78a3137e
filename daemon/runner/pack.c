#include "daemon/runner/pack.h"

/* A block of 256 threads that overruns a tiny buffer of floats stays in its zone. */
#define MIN_ZONE_BYTES KIB
/* Up to this, reading over the bus beats asking the device for a copy. */
#define MAX_READ_IN_PLACE 256
/* The mover goes straight from and to a region, which beats the copies to the mirror. */
#define MAX_EAGER_PACKED_BYTES (4 * KIB)

static bool pack_init(struct pack *pack, struct context *context, enum memory_kind kind,
                      struct slice mirror, struct error *err)
{
	const struct backend *backend = context->backend;
	uint64_t size = roundup(mirror.size, context->page_size);

	*pack = (struct pack){context, backend->allocate(context, kind, size, err), mirror,
	                      .stale_from = size - mirror.size};
	/* The part in use is cleared by its first upload, which may not wait for the device. */
	return pack->device &&
	       (!pack->stale_from ||
	        backend->fill(context, (struct slice){pack->device, 0, pack->stale_from}, 0, err));
}

bool packs_init(struct packs *packs, struct context *context, struct error *err)
{
	struct memory *mirror =
	        context->backend->allocate(context, MEMORY_HOST, MAIN_PACK_BYTES, err);

	*packs = (struct packs){.lack_gaps = context->sets_apart && !context->maps_apart,
	                        .row_kind = MEMORY_ROW};
	return mirror && pack_init(&packs->main, context, MEMORY_MAPPED,
	                           (struct slice){mirror, 0, MAIN_PACK_BYTES}, err);
}

/* Without memory for it, jobs just take turns with the main pack. */
static bool make_small(struct packs *packs)
{
	struct context *context = packs->main.context;
	struct pack *pack = &packs->small[packs->n_made];
	struct error ignored;

	if (!packs->mirrors)
		packs->mirrors = context->backend->allocate(context, MEMORY_HOST,
		                                            MAX_ROWS * SMALL_PACK_BYTES, &ignored);
	if (!packs->mirrors)
		return false;

	struct slice mirror = {packs->mirrors, packs->n_made * SMALL_PACK_BYTES, SMALL_PACK_BYTES};
	bool ok = pack_init(pack, context, packs->row_kind, mirror, &ignored);
	packs->n_made += pack->device != NULL;
	return ok;
}

struct pack *packs_take_small(struct packs *packs, bool continues)
{
	if (!packs->n_taken || (packs->next == MAX_ROWS && !continues))
		packs->next = 0;
	if (packs->n_taken == MAX_ROWS || packs->next == MAX_ROWS ||
	    (packs->next == packs->n_made && !make_small(packs)))
		return NULL;
	packs->n_taken++;
	return &packs->small[packs->next++];
}

struct pack *packs_take(struct packs *packs, uint64_t size)
{
	if (packs->is_main_taken)
		return size <= SMALL_PACK_BYTES ? packs_take_small(packs, false) : NULL;
	packs->is_main_taken = true;
	return &packs->main;
}

void packs_give(struct packs *packs, struct pack *pack)
{
	if (!pack)
		return;
	if (pack == &packs->main) {
		packs->is_main_taken = false;
		return;
	}
	packs->n_taken--;
	if (pack + 1 == &packs->small[packs->next])
		packs->next--;
}

void packs_trim(struct packs *packs)
{
	struct context *context = packs->main.context;

	if (packs->n_taken || !packs->mirrors)
		return;
	while (packs->n_made)
		context->backend->free(context, packs->small[--packs->n_made].device);
	context->backend->free(context, packs->mirrors);
	packs->mirrors = NULL;
}

bool packs_set_apart(struct packs *packs, struct error *err)
{
	struct context *context = packs->main.context;
	struct pack apart;

	if (!pack_init(&apart, context, MEMORY_APART, packs->main.mirror, err))
		return false;
	packs_trim(packs);
	context->backend->free(context, packs->main.device);
	packs->main = apart;
	packs->row_kind = MEMORY_APART;
	packs->lack_gaps = false;
	return true;
}

bool pack_takes(const struct plan *plan, const struct plan_buffer *buffer)
{
	bool is_in_region = buffer->source == SOURCE_REGION || buffer->output == OUTPUT_REGION;
	uint64_t most = is_in_region && plan->has_eager_outputs && plan->mover_kernel
	                        ? MAX_EAGER_PACKED_BYTES
	                        : MAX_SMALL_BYTES;

	return buffer->size <= most && buffer->source != SOURCE_KEPT && !buffer->is_in_place &&
	       !buffer->is_from_device && !buffer->is_to_device && !buffer->is_kept &&
	       !buffer->is_readonly && plan->guard != GUARD_ALL;
}

/* Every byte of a zone crosses the bus twice, so tiny buffers get less than a whole one. */
static uint64_t zone_for(const struct plan_buffer *buffer)
{
	if (!buffer->is_exposed)
		return 0;
	return roundup(MIN(MAX(buffer->size, MIN_ZONE_BYTES), ZONE_BYTES), SLICE_ALIGNMENT);
}

static uint64_t aligned_size(const struct context *context, const struct plan_buffer *buffer)
{
	return roundup(MAX(buffer->size, 1), context->alignment);
}

uint64_t pack_measure(const struct context *context, const struct plan *plan)
{
	uint64_t size = 0;

	for (size_t i = 0; i < plan->n_buffers; i++)
		if (pack_takes(plan, &plan->buffers[i]))
			size += aligned_size(context, &plan->buffers[i]) +
			        2 * zone_for(&plan->buffers[i]);
	return size ? size + ZONE_BYTES : 0;
}

static uint64_t floor_of(const struct pack *pack)
{
	return pack->device->size - pack->mirror.size;
}

void pack_begin(struct pack *pack, const struct plan *plan)
{
	if (pack->was_unguarded && plan->guard != GUARD_NONE)
		pack->stale_from = floor_of(pack);
	pack->was_unguarded = plan->guard == GUARD_NONE;
	pack->start = pack->fetch_start = pack->device->size;
	pack->fetch_end = 0;
}

static void want_back(struct pack *pack, uint64_t start, uint64_t end)
{
	pack->fetch_start = MIN(pack->fetch_start, start);
	pack->fetch_end = MAX(pack->fetch_end, end);
}

struct slice pack_add(struct pack *pack, struct guard *guard, size_t index)
{
	const struct plan_buffer *buffer = &guard->plan->buffers[index];
	uint64_t end = pack->start;
	uint64_t before = zone_for(buffer);
	uint64_t after = before && end == pack->device->size ? ZONE_BYTES : before;
	uint64_t room = before + aligned_size(pack->context, buffer) + after;

	if (room > end - floor_of(pack))
		return (struct slice){0};
	pack->start = end - room;

	struct slice slice = {pack->device, pack->start + before, buffer->size};
	char *contents = pack_mirror(pack, slice.offset);
	if (output_leaves_device(buffer))
		want_back(pack, slice.offset, slice.offset + slice.size);
	if (plan_guards(guard->plan, index)) {
		memset(contents, 0, buffer->size);
		guard_mirrored(guard, index, contents,
		               (uint64_t[]){before, room - before - buffer->size});
		want_back(pack, pack->start, end);
	} else {
		memset(contents - before, 0, room);
	}
	return slice;
}

static bool copy_rows(const struct pack *first, size_t count, uint64_t start, uint64_t end,
                      enum direction direction, struct error *err)
{
	struct context *context = first->context;
	struct slice device[MAX_ROWS];
	struct slice mirror[MAX_ROWS];

	if (start >= end)
		return true;
	for (size_t i = 0; i < count; i++) {
		device[i] = (struct slice){first[i].device, start, end - start};
		mirror[i] = pack_mirrored(&first[i], start, end - start);
	}
	if (count == 1)
		return slice_copy(context, direction, device[0], mirror[0], err);
	return direction == TO_DEVICE
	               ? context->backend->copy_rows(context, device, mirror, count, err)
	               : context->backend->copy_rows(context, mirror, device, count, err);
}

/* What the last job had in front of this one's buffers is cleared with the same copy. */
bool pack_upload(struct pack *first, size_t count, struct error *err)
{
	uint64_t end = first->device->size;
	uint64_t from = end;
	bool is_mapped = true;

	for (const struct pack *pack = first; pack < first + count; pack++) {
		from = MIN(from, MIN(pack->start, pack->stale_from));
		is_mapped &= pack->device->host != NULL;
	}
	for (struct pack *pack = first; pack < first + count; pack++) {
		memset(pack_mirror(pack, from), 0, pack->start - from);
		pack->stale_from = pack->start;
		if (is_mapped)
			memcpy((char *)pack->device->host + from, pack_mirror(pack, from),
			       end - from);
	}
	return is_mapped || copy_rows(first, count, from, end, TO_DEVICE, err);
}

bool pack_fetch(struct pack *first, size_t count, struct error *err)
{
	uint64_t start = first->device->size;
	uint64_t end = 0;

	for (const struct pack *pack = first; pack < first + count; pack++) {
		start = MIN(start, pack->fetch_start);
		end = MAX(end, pack->fetch_end);
	}
	bool in_place = count == 1 && first->device->host && start < end &&
	                end - start <= MAX_READ_IN_PLACE;
	for (struct pack *pack = first; pack < first + count; pack++)
		pack->is_read_in_place = in_place;
	return in_place || copy_rows(first, count, start, end, FROM_DEVICE, err);
}

void pack_finish_fetch(const struct pack *pack)
{
	if (pack->is_read_in_place)
		memcpy(pack_mirror(pack, pack->fetch_start),
		       (char *)pack->device->host + pack->fetch_start,
		       pack->fetch_end - pack->fetch_start);
}
