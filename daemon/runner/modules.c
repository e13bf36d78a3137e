#include "daemon/runner/modules.h"

#include <stdlib.h>

#include "daemon/runner/transfer.h"

void modules_add(struct modules *modules, uint64_t id, struct span encoded)
{
	struct resident *resident = allocate(sizeof(*resident));

	resident->id = id;
	encoded.data = arena_copy(&resident->arena, encoded.data, encoded.size);
	if (!program_decode(encoded, &resident->arena, &resident->program))
		abort();
	HASH_ADD(hh, modules->table, id, sizeof(id), resident);
}

static struct resident *find(const struct modules *modules, uint64_t id)
{
	struct resident *resident;

	HASH_FIND(hh, modules->table, &id, sizeof(id), resident);
	if (!resident)
		abort();
	return resident;
}

static void unload(struct context *context, struct resident *resident)
{
	if (resident->initial)
		context->backend->free(context, resident->initial);
	if (resident->module)
		context->backend->unload(context, resident->module);
	resident->initial = NULL;
	resident->module = NULL;
}

void modules_forget(struct modules *modules, uint64_t id)
{
	struct resident *resident = find(modules, id);

	HASH_DEL(modules->table, resident);
	unload(modules->context, resident);
	arena_free(&resident->arena);
	free(resident);
}

struct slice resident_variable(const struct context *context, const struct resident *resident,
                               size_t index)
{
	return (struct slice){context->backend->variable(resident->module, index), 0,
	                      resident->program.variables[index].size};
}

static bool copy_variables(struct context *context, const struct resident *resident,
                           enum direction direction, struct error *err)
{
	const struct program *program = &resident->program;
	struct slice saved = {resident->initial, 0, 0};

	for (size_t i = 0; i < program->n_variables; i++) {
		struct slice live = resident_variable(context, resident, i);

		saved.offset += saved.size;
		saved.size = live.size;
		if (program->variables[i].is_writable &&
		    !slice_copy(context, direction, live, saved, err))
			return false;
	}
	return true;
}

static bool load(struct context *context, struct resident *resident, struct error *err)
{
	const struct program *program = &resident->program;
	uint64_t size = 0;

	for (size_t i = 0; i < program->n_variables; i++)
		size += program->variables[i].size;
	resident->module = context->backend->load(context, program, err);
	if (resident->module && size)
		resident->initial = context->backend->allocate(context, MEMORY_DEVICE, size, err);
	if (resident->module && (!size || resident->initial))
		return copy_variables(context, resident, FROM_DEVICE, err);
	unload(context, resident);
	return false;
}

struct resident *modules_prepare(struct modules *modules, uint64_t id, uint64_t ticket,
                                 struct error *err)
{
	struct resident *resident = find(modules, id);

	if (resident->prepared_for != ticket &&
	    !(resident->module ? copy_variables(modules->context, resident, TO_DEVICE, err)
	                       : load(modules->context, resident, err)))
		return NULL;
	resident->prepared_for = ticket;
	return resident;
}
