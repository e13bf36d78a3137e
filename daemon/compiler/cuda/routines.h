/* The kernels and functions of a PTX module, each by itself: which objects it uses, and which of
 * its parameters it hands on to others. */
#pragma once

#include <uthash.h>

#include "base/arena.h"
#include "base/bytes.h"
#include "daemon/ipc/objects.h"

/* A place among a routine's parameters is a parameter's number times this, plus a byte in it. */
enum { PARAMETER_SPAN = 1 << 16 };

/* What a register or a symbol stands for. */
struct origin {
	enum { ORIGIN_UNKNOWN, ORIGIN_ADDRESS, ORIGIN_VALUE, ORIGIN_STACK, ORIGIN_TEXEL } kind;
	uint32_t place; /* of an address or a value; for a texel, an index into the uses */
	uint8_t channel;
};

struct traced_use {
	struct origin object;
	struct object_use use; /* without its offset */
};

struct passed {
	uint32_t place; /* among the callee's parameters */
	struct origin origin;
};

struct routine_call {
	struct routine *callee; /* NULL for a call through a pointer */
	const struct passed *arguments;
	size_t n_arguments;
};

struct routine {
	bool is_kernel;
	struct bytes uses;  /* of struct traced_use */
	struct bytes calls; /* of struct routine_call */
	UT_hash_handle hh;  /* by symbol */
};

/* Returns a table, which borrows from the text and the arena. */
struct routine *routines_read(const char *ptx, struct arena *arena);
void routines_free(struct routine *table);
