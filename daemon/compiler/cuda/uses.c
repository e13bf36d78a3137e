/* A kernel's uses are its own and those of the functions that it calls. With -G, even tex2D() is
 * such a function. */
#include "daemon/compiler/cuda/uses.h"

#include <stdlib.h>

#include "daemon/compiler/cuda/routines.h"

static struct traced_use *uses_of(const struct routine *routine, size_t *count)
{
	*count = routine->uses.size / sizeof(struct traced_use);
	return (struct traced_use *)routine->uses.data;
}

/* All that tells two uses apart. They may still differ in the channels that they read. */
static int compare_traced(const void *one, const void *other)
{
	uint32_t keys[2][8];

	for (size_t i = 0; i < 2; i++) {
		const struct traced_use *traced = i ? other : one;
		const struct object_use *use = &traced->use;

		memcpy(keys[i],
		       (uint32_t[]){traced->object.kind, traced->object.place, use->kind, use->rank,
		                    use->layers, use->is_flat, use->class, use->texel_bytes},
		       sizeof(keys[i]));
	}
	return memcmp(keys[0], keys[1], sizeof(keys[0]));
}

/* Uses of an unknown object may be those of several, so only the fewest channels are certain. */
static void merge_uses(struct routine *routine)
{
	size_t count;
	struct traced_use *uses = uses_of(routine, &count);
	struct traced_use *last = uses;

	if (!count)
		return;
	qsort(uses, count, sizeof(*uses), compare_traced);
	for (const struct traced_use *next = uses + 1; next < uses + count; next++) {
		if (compare_traced(last, next))
			*++last = *next;
		else if (last->object.kind == ORIGIN_UNKNOWN)
			last->use.channels = MIN(last->use.channels, next->use.channels);
		else
			last->use.channels = MAX(last->use.channels, next->use.channels);
	}
	routine->uses.size = (size_t)(last + 1 - uses) * sizeof(*uses);
}

/* What an object of the callee's is to its caller. */
static struct origin seen_by_caller(const struct routine_call *call, struct origin object)
{
	for (size_t i = 0; object.kind == ORIGIN_VALUE && i < call->n_arguments; i++)
		if (call->arguments[i].place == object.place)
			return call->arguments[i].origin;
	return (struct origin){.kind = object.kind == ORIGIN_STACK ? ORIGIN_STACK : ORIGIN_UNKNOWN};
}

static void adopt_uses(struct bytes *out, const struct routine *callee,
                       const struct routine_call *call)
{
	size_t count;
	const struct traced_use *uses = uses_of(callee, &count);

	for (size_t i = 0; i < count; i++)
		bytes_append(
		        out,
		        &(struct traced_use){seen_by_caller(call, uses[i].object), uses[i].use},
		        sizeof(*uses));
}

/* Takes the calls out first, so that each is followed once, also in a recursion. */
static void follow_calls(struct routine *routine, const struct routine *any_function)
{
	struct bytes taken = routine->calls;
	const struct routine_call *calls = (const struct routine_call *)taken.data;
	struct bytes adopted = {0};

	if (!taken.size)
		return;
	routine->calls = (struct bytes){0};
	for (size_t i = 0; i < taken.size / sizeof(*calls); i++) {
		if (calls[i].callee)
			follow_calls(calls[i].callee, any_function);
		adopt_uses(&adopted, calls[i].callee ?: any_function, &calls[i]);
	}
	bytes_append(&routine->uses, adopted.data, adopted.size);
	merge_uses(routine);
	bytes_free(&adopted);
	bytes_free(&taken);
}

/* A kernel has a texture's value, but a tensor map's address. */
static uint32_t offset_of(const struct traced_use *traced, const struct signature *signature)
{
	struct origin object = traced->object;
	size_t parameter = object.place / PARAMETER_SPAN;
	bool is_map = traced->use.kind == BINDING_TENSOR_MAP;

	if (object.kind == ORIGIN_STACK)
		return OFFSET_ON_STACK;
	if (object.kind != (is_map ? ORIGIN_ADDRESS : ORIGIN_VALUE) ||
	    parameter >= signature->n_parameters)
		return OFFSET_UNKNOWN;
	return signature->parameters[parameter].offset + object.place % PARAMETER_SPAN;
}

static void describe(const struct routine *kernel, struct arena *arena, struct signature *signature)
{
	const struct traced_use *traced = uses_of(kernel, &signature->n_uses);
	struct object_use *uses = ARENA_NEW(arena, struct object_use, signature->n_uses);

	for (size_t i = 0; i < signature->n_uses; i++) {
		uses[i] = traced[i].use;
		uses[i].offset = offset_of(&traced[i], signature);
	}
	qsort(uses, signature->n_uses, sizeof(*uses), object_use_compare);
	signature->uses = uses;
}

static bool may_have_objects(const char *ptx)
{
	static const char *const signs[] = {"tex.",  "tld4.",  "suld.",
	                                    "sust.", "sured.", ".tensor."};

	for (size_t i = 0; i < ARRAY_LENGTH(signs); i++)
		if (strstr(ptx, signs[i]))
			return true;
	return false;
}

void uses_find(const char *ptx, struct arena *arena, struct signature *signatures, size_t count)
{
	struct routine *table = may_have_objects(ptx) ? routines_read(ptx, arena) : NULL;
	struct routine any_function = {0};
	struct routine *routine;

	for (routine = table; routine; routine = routine->hh.next) {
		merge_uses(routine);
		if (!routine->is_kernel)
			adopt_uses(&any_function.uses, routine, &(struct routine_call){0});
	}
	merge_uses(&any_function);
	for (size_t i = 0; i < count; i++) {
		HASH_FIND_STR(table, signatures[i].symbol, routine);
		if (!routine)
			continue;
		follow_calls(routine, &any_function);
		describe(routine, arena, &signatures[i]);
	}
	bytes_free(&any_function.uses);
	routines_free(table);
}
