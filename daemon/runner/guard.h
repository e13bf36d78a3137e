/* Zones of known bytes on both sides of a buffer, which show a write just outside it.
 * Each buffer's differ, or a kernel that copies one zone into another would pass. */
#pragma once

#include "daemon/runner/backend.h"

#define GUARD_BYTES (16 * KIB)

struct guard {
	struct context *context;
	struct memory *pattern; /* made on first use */
	struct memory *found;
};

/* `buffer` has GUARD_BYTES of its memory before and after it. */
bool guard_write(struct guard *guard, struct slice buffer, size_t index, struct error *err);
/* Waits for the device. */
bool guard_check(struct guard *guard, struct slice buffer, size_t index, struct error *err);
