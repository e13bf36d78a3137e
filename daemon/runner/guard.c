#include "daemon/runner/guard.h"

#include <inttypes.h>
#include <stdlib.h>

enum { BEFORE, AFTER, N_SIDES, SHIFT_BYTES = 8, N_SHIFTS = 2048 };

static struct slice zone(struct slice buffer, int side)
{
	return (struct slice){buffer.memory,
	                      side == BEFORE ? buffer.offset - GUARD_BYTES
	                                     : buffer.offset + buffer.size,
	                      GUARD_BYTES};
}

static struct slice pattern_for(const struct guard *guard, size_t index, int side)
{
	return (struct slice){guard->pattern, (index * N_SIDES + side) % N_SHIFTS * SHIFT_BYTES,
	                      GUARD_BYTES};
}

/* As floats of any width these bytes are ordinary numbers, so that adding to one changes it. */
static bool make_pattern(struct guard *guard, struct error *err)
{
	const struct backend *backend = guard->context->backend;
	unsigned seed = 1;

	if (!guard->found)
		guard->found =
		        backend->allocate(guard->context, MEMORY_HOST, N_SIDES * GUARD_BYTES, err);
	if (guard->found)
		guard->pattern = backend->allocate(guard->context, MEMORY_HOST,
		                                   GUARD_BYTES + N_SHIFTS * SHIFT_BYTES, err);
	for (uint64_t i = 0; guard->pattern && i < guard->pattern->size; i++)
		((uint8_t *)guard->pattern->host)[i] = (rand_r(&seed) & 0x83) | 0x3c;
	return guard->pattern;
}

bool guard_write(struct guard *guard, struct slice buffer, size_t index, struct error *err)
{
	bool ok = guard->pattern || make_pattern(guard, err);

	for (int side = 0; ok && side < N_SIDES; side++)
		ok = guard->context->backend->copy(guard->context, zone(buffer, side),
		                                   pattern_for(guard, index, side), err);
	return ok;
}

bool guard_check(struct guard *guard, struct slice buffer, size_t index, struct error *err)
{
	struct context *context = guard->context;

	for (int side = 0; side < N_SIDES; side++)
		if (!context->backend->copy(
		            context, (struct slice){guard->found, side * GUARD_BYTES, GUARD_BYTES},
		            zone(buffer, side), err))
			return false;
	if (!context->backend->finish(context, err))
		return false;
	for (int side = AFTER; side >= BEFORE; side--) {
		const char *found = (char *)guard->found->host + side * GUARD_BYTES;
		const char *expected =
		        (char *)guard->pattern->host + pattern_for(guard, index, side).offset;
		uint64_t at = side == AFTER ? 0 : GUARD_BYTES - 1;

		if (!memcmp(found, expected, GUARD_BYTES))
			continue;
		while (found[at] == expected[at])
			at += side == AFTER ? 1 : -1;
		return error_set(
		        err, ERR_FAULT,
		        "a kernel wrote %s this buffer of %" PRIu64 " bytes, at its byte %" PRId64,
		        side == AFTER ? "past the end of" : "before the start of", buffer.size,
		        (int64_t)(side == AFTER ? buffer.size + at : at - GUARD_BYTES));
	}
	return true;
}
