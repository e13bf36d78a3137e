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
	resident->is_saved = ARENA_NEW(&resident->arena, bool, resident->program.n_variables);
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
	memset(resident->is_saved, false, resident->program.n_variables);
}

void modules_forget(struct modules *modules, uint64_t id)
{
	struct resident *resident = find(modules, id);

	HASH_DEL(modules->table, resident);
	unload(modules->context, resident);
	arena_free(&resident->arena);
	free(resident);
}

bool modules_clear_heap(struct modules *modules, const struct plan *plan, struct error *err)
{
	struct context *context = modules->context;
	uint32_t flags = 0;

	for (size_t i = 0; i < plan->n_user_kernels; i++)
		flags |= find(modules, plan->kernels[i].program)->program.flags;
	if (!(flags & PROGRAM_USES_HEAP))
		return true;
	if (!modules->is_heap_used) {
		modules->is_heap_used = true;
		return true;
	}
	for (struct resident *resident = modules->table; resident; resident = resident->hh.next)
		unload(context, resident);
	return context->backend->renew_heap(context, err);
}

struct slice resident_variable(const struct context *context, const struct resident *resident,
                               size_t index)
{
	return (struct slice){context->backend->variable(resident->module, index), 0,
	                      resident->program.variables[index].size};
}

static bool copy_variable(struct context *context, const struct resident *resident, size_t index,
                          enum direction direction, struct error *err)
{
	struct slice live = resident_variable(context, resident, index);
	struct slice saved = {resident->initial, 0, live.size};

	for (size_t i = 0; i < index; i++)
		saved.offset += resident->program.variables[i].size;
	return slice_copy(context, direction, live, saved, err);
}

bool resident_save_variable(struct context *context, struct resident *resident, size_t index,
                            struct error *err)
{
	uint64_t size = 0;

	if (resident->is_saved[index])
		return true;
	for (size_t i = 0; !resident->initial && i < resident->program.n_variables; i++)
		size += resident->program.variables[i].size;
	if (!resident->initial)
		resident->initial = context->backend->allocate(context, MEMORY_DEVICE, size, err);
	resident->is_saved[index] =
	        resident->initial && copy_variable(context, resident, index, FROM_DEVICE, err);
	return resident->is_saved[index];
}

/* Until a kernel has run, the writable variables are as loaded, and can be saved. */
static bool reset_variables(struct context *context, struct resident *resident, struct error *err)
{
	for (size_t i = 0; i < resident->program.n_variables; i++)
		if (resident->is_saved[i]
		            ? !copy_variable(context, resident, i, TO_DEVICE, err)
		            : resident->program.variables[i].is_writable &&
		                      !resident_save_variable(context, resident, i, err))
			return false;
	return true;
}

struct resident *modules_prepare(struct modules *modules, uint64_t id, uint64_t ticket,
                                 struct error *err)
{
	struct resident *resident = find(modules, id);

	if (!resident->module)
		resident->module =
		        modules->context->backend->load(modules->context, &resident->program, err);
	if (!resident->module ||
	    (resident->prepared_for != ticket && !reset_variables(modules->context, resident, err)))
		return NULL;
	resident->prepared_for = ticket;
	return resident;
}
