#include "daemon/runner/guard.h"

#include <assert.h>
#include <inttypes.h>

#include "daemon/ipc/outcome.h"
#include "daemon/runner/transfer.h"
#include "protocol/limits.h"

static_assert(2 * MARGIN_BYTES + sizeof(uint32_t) <= DEVICE_REGION_GAP,
              "two neighbours share a gap");

enum { N_VARIANTS = 30, WORD_BYTES = sizeof(uint32_t) };

/* A write this close to a buffer is taken to have run on from it. */
enum { NEAR_BYTES = 256 };

/* For floats it is a signalling NaN: arithmetic on it changes its bits, and a result that was
 * computed from it shows. Other bytes are unlikely as integers, and ordinary numbers as floats. */
static uint32_t poison_for(enum dtype dtype, uint32_t variant)
{
	switch (dtype_part(dtype)) {
	case DTYPE_FLOAT16:
		return (0x7d91 + variant) * 0x10001;
	case DTYPE_BFLOAT16:
	case DTYPE_FLOAT32:
		return (0x7f91 + variant) * 0x10001;
	case DTYPE_FLOAT64:
		return 0x7ff5a591 + variant;
	default:
		return ((variant % 2 ? 0xb1 : 0x31) + variant / 2) * 0x1010101;
	}
}

/* Of an 8-bit float's NaNs, only 0xff is one that conversions never give. A copy from one such zone
 * into another would pass, so a buffer that is written gets it only if there is no other. */
static bool gets_float8_nan(const struct plan *plan, size_t buffer)
{
	if (!dtype_is_float8(plan->buffers[buffer].dtype))
		return false;
	for (size_t i = 0; plan->buffers[buffer].is_written && i < plan->n_buffers; i++)
		if (i != buffer && dtype_is_float8(plan->buffers[i].dtype))
			return false;
	return true;
}

/* A job's buffers get different ones, or a kernel that copied one zone into another would pass.
 * `present` is what the zones hold now, which is best left there. */
static uint32_t choose_poison(struct guard *guard, size_t buffer, uint32_t present)
{
	enum dtype dtype = guard->plan->buffers[buffer].dtype;

	if (gets_float8_nan(guard->plan, buffer))
		return UINT32_MAX;
	if (guard->variants == BIT(N_VARIANTS) - 1)
		guard->variants = 0;

	uint32_t variant = __builtin_ctz(~guard->variants);
	for (uint32_t other = variant; present && other < N_VARIANTS; other++)
		if (!(guard->variants & BIT(other)) && poison_for(dtype, other) == present)
			variant = other;
	guard->variants |= BIT(variant);
	return poison_for(dtype, variant);
}

/* How much is fetched of each side of a block. */
static uint32_t fetched_bytes(const struct guard *guard)
{
	return guard->plan->guard == GUARD_ALL ? MARGIN_BYTES : CHECKED_BYTES;
}

/* A read-only buffer may have a stand-in, which is watched too. */
void guard_begin(struct guard *guard, struct context *context, const struct plan *plan,
                 struct arena *arena)
{
	size_t room = 0;

	for (size_t i = 0; i < plan->n_buffers; i++)
		room += plan_guards(plan, i) ? 1 + plan->buffers[i].is_readonly : 0;
	*guard = (struct guard){context, plan, .watches = ARENA_NEW(arena, struct watch, room)};
}

static bool fill_margins(struct context *context, struct block *block, uint32_t word,
                         struct error *err)
{
	struct slice slice = block->slice;
	uint64_t end = slice.offset + roundup(slice.size, WORD_BYTES);
	uint64_t before = block->is_borrowed ? MARGIN_BYTES : slice.offset;
	uint64_t after = block->is_borrowed ? MARGIN_BYTES : slice.memory->size - end;
	struct slice margins[N_SIDES] = {{slice.memory, slice.offset - before, before},
	                                 {slice.memory, end, after}};

	block->margins = (struct margins){0};
	for (enum side side = 0; side < N_SIDES; side++)
		if (margins[side].size &&
		    !context->backend->fill(context, margins[side], word, err))
			return false;
	block->margins = (struct margins){true, word, MARGIN_BYTES};
	return true;
}

/* Fills work in words, so one may have spilled over the buffer's end, or stopped short of it. */
static bool complete_last_word(struct context *context, struct slice slice, struct error *err)
{
	uint64_t missing = -slice.size % WORD_BYTES;

	return !missing ||
	       context->backend->copy(context, slice_part(slice, slice.size, missing),
	                              slice_part(slice, slice.size + WORD_BYTES, missing), err);
}

bool guard_block(struct guard *guard, struct block *block, size_t buffer, struct error *err)
{
	if (guard->context->backend->has_exact_buffers)
		return true;

	const struct plan_buffer *planned = &guard->plan->buffers[buffer];
	struct margins *margins = &block->margins;
	bool is_guarded = plan_guards(guard->plan, buffer);
	bool is_seen = is_guarded || planned->is_exposed;
	uint32_t word = is_guarded ? choose_poison(guard, buffer, margins->word) : 0;
	uint32_t checked = is_guarded ? fetched_bytes(guard) : 0;
	bool needs_filling =
	        (!margins->are_filled && (is_seen || !block->is_borrowed)) ||
	        (is_seen && (margins->word != word || margins->intact_bytes < checked));

	if (needs_filling && (guard->is_chained || !fill_margins(guard->context, block, word, err)))
		return false;
	if (is_seen)
		margins->intact_bytes = checked;
	if (is_guarded)
		guard->watches[guard->n_watches++] = (struct watch){buffer, word, .block = block};
	return guard->is_chained ||
	       (!is_seen && planned->source == SOURCE_KEPT && !planned->is_readonly) ||
	       complete_last_word(guard->context, block->slice, err);
}

/* `phase` is the place of the zone's first byte in its word. */
static void spread(char *zone, uint64_t size, uint32_t word, uint64_t phase)
{
	memcpy(zone, (char *)(uint32_t[]){word, word} + phase % WORD_BYTES, WORD_BYTES);
	for (uint64_t done = WORD_BYTES; done < size; done *= 2)
		memcpy(zone + done, zone, MIN(done, size - done));
}

void guard_mirrored(struct guard *guard, size_t buffer, char *contents,
                    const uint64_t zone_bytes[N_SIDES])
{
	uint64_t size = guard->plan->buffers[buffer].size;
	char *before = contents - zone_bytes[BEFORE];
	struct watch watch = {
	        buffer, choose_poison(guard, buffer, 0),
	        .zones = {{before, zone_bytes[BEFORE]}, {contents + size, zone_bytes[AFTER]}}};

	spread(before, zone_bytes[BEFORE], watch.poison, 0);
	spread(contents + size, zone_bytes[AFTER], watch.poison, size);
	guard->watches[guard->n_watches++] = watch;
}

static void point_at_zones(struct watch *watch, const char *found, uint64_t width)
{
	uint64_t overlap = watch->block->slice.size % SLICE_ALIGNMENT;

	watch->zones[BEFORE] = (struct span){found, width};
	watch->zones[AFTER] = (struct span){found + width + overlap, width - overlap};
}

void guard_take_zones(struct guard *guard, const char *zones)
{
	for (size_t i = 0; i < guard->n_watches; i++)
		point_at_zones(&guard->watches[i], zones + i * N_SIDES * CHECKED_BYTES,
		               CHECKED_BYTES);
}

bool guard_fetch(struct guard *guard, struct memory **pinned, struct error *err)
{
	struct context *context = guard->context;
	uint64_t width = fetched_bytes(guard);
	uint64_t needed = 0;
	size_t count = guard->n_watches;
	struct watch *watches = guard->watches;

	for (size_t i = 0; i < count; i++)
		needed += watches[i].block ? N_SIDES * width : 0;
	if (needed && !pinned_reserve(context, pinned, needed, err))
		return false;

	struct slice to = {*pinned, 0, N_SIDES * width};
	for (struct watch *watch = watches; watch < watches + count; watch++) {
		if (!watch->block)
			continue;
		struct slice buffer = watch->block->slice;
		uint64_t overlap = buffer.size % SLICE_ALIGNMENT;
		struct slice from = {buffer.memory, buffer.offset - width,
		                     buffer.size - overlap + N_SIDES * width};

		if (!context->backend->copy_ends(context, to, from, err))
			return false;
		point_at_zones(watch, (char *)to.memory->host + to.offset, width);
		to.offset += to.size;
	}
	return true;
}

/* How far from its buffer the nearest changed byte of a zone lies; NOWHERE if there is none. */
static uint64_t find_damage(const struct guard *guard, const struct watch *watch, enum side side)
{
	const char *zone = watch->zones[side].data;
	size_t size = watch->zones[side].size;
	uint64_t phase = side == AFTER ? guard->plan->buffers[watch->buffer].size : 0;
	char word[WORD_BYTES];

	spread(word, WORD_BYTES, watch->poison, phase);
	if (!memcmp(zone, word, WORD_BYTES) && !memcmp(zone, zone + WORD_BYTES, size - WORD_BYTES))
		return NOWHERE;
	for (uint64_t distance = 0;; distance++) {
		uint64_t at = side == AFTER ? distance : size - 1 - distance;

		if (zone[at] != word[at % WORD_BYTES])
			return distance;
	}
}

/* A long overrun also crosses the zones of its buffer's neighbours, on both of their sides. */
static unsigned suspicion(const struct plan_buffer *buffer, const uint64_t damage[N_SIDES],
                          enum side side)
{
	if (damage[side] == NOWHERE)
		return 0;
	return 16 + 8 * buffer->is_written + 4 * (damage[side] < NEAR_BYTES) +
	       2 * (damage[!side] == NOWHERE) + (side == AFTER);
}

static void describe(uint64_t size, enum side side, uint64_t distance, struct error *err)
{
	error_format(err, ERR_FAULT,
	             "a kernel wrote %s this buffer of %" PRIu64 " bytes, at its byte %" PRId64,
	             side == AFTER ? "past the end of" : "before the start of", size,
	             (int64_t)(side == AFTER ? size + distance : -1 - distance));
}

bool guard_check(const struct guard *guard, uint64_t *culprit, struct error *err)
{
	unsigned highest = 0;
	size_t count = guard->n_watches;
	const struct watch *watches = guard->watches;

	for (const struct watch *watch = watches; watch < watches + count; watch++) {
		const struct plan_buffer *buffer = &guard->plan->buffers[watch->buffer];
		uint64_t damage[N_SIDES] = {find_damage(guard, watch, BEFORE),
		                            find_damage(guard, watch, AFTER)};

		for (enum side side = 0; side < N_SIDES; side++) {
			if (suspicion(buffer, damage, side) <= highest)
				continue;
			highest = suspicion(buffer, damage, side);
			*culprit = watch->buffer;
			describe(buffer->size, side, damage[side], err);
		}
	}
	return !highest;
}
