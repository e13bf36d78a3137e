/* Older versions of lavapipe give an invocation 65,535 loop rounds in all. After that every loop
 * runs once, and the launch still succeeds. To notice, a shader's entry point is wrapped in:
 *
 *	entry();
 *	uint round = 0;
 *	while (round < verdict.rounds)
 *		round++;
 *	uint found = round == 2 ? LOOPS_WHOLE : LOOPS_CUT;
 *	if (verdict.found < found)
 *		atomicMax(verdict.found, found);
 *
 * A launch that leaves no verdict had an endless loop, and the driver dropped all that follows. */
#pragma once

#include <stdalign.h>

#include "daemon/runner/backend.h"

/* One for each launch, in a storage buffer. */
struct loop_verdict {
	alignas(SLICE_ALIGNMENT) uint32_t rounds;
	uint32_t found;
};

bool spirv_has_loops(struct span spirv);

/* Writes the wrapped module, which takes its verdict at `binding` of set 0. */
void loop_guard_add(struct span spirv, const char *entry, uint32_t binding, struct bytes *out);

void loop_guard_reset(struct loop_verdict *verdict);
bool loop_guard_was_cut(const struct loop_verdict *verdicts, size_t count);
