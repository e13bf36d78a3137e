#include "daemon/runner/modules.h"

#include <stdlib.h>

#include "daemon/runner/transfer.h"

void modules_add(struct modules *modules, uint64_t id, struct span encoded)
{
	struct loaded_program *loaded = allocate(sizeof(*loaded));

	loaded->id = id;
	encoded.data = arena_copy(&loaded->arena, encoded.data, encoded.size);
	if (!program_decode(encoded, &loaded->arena, &loaded->program))
		abort();
	loaded->is_saved = ARENA_NEW(&loaded->arena, bool, loaded->program.n_variables);
	HASH_ADD(hh, modules->table, id, sizeof(id), loaded);
}

static struct loaded_program *find(const struct modules *modules, uint64_t id)
{
	struct loaded_program *loaded;

	HASH_FIND(hh, modules->table, &id, sizeof(id), loaded);
	if (!loaded)
		abort();
	return loaded;
}

static void unload(struct context *context, struct loaded_program *loaded)
{
	if (loaded->initial)
		context->backend->free(context, loaded->initial);
	if (loaded->module)
		context->backend->unload(context, loaded->module);
	loaded->initial = NULL;
	loaded->module = NULL;
	memset(loaded->is_saved, false, loaded->program.n_variables);
}

void modules_forget(struct modules *modules, uint64_t id)
{
	struct loaded_program *loaded = find(modules, id);

	HASH_DEL(modules->table, loaded);
	unload(modules->context, loaded);
	arena_free(&loaded->arena);
	free(loaded);
}

bool modules_are_ready(const struct modules *modules, const struct plan *plan)
{
	for (size_t i = 0; i < plan->n_kernels; i++) {
		const struct loaded_program *loaded = find(modules, plan->kernels[i].program);

		if (!loaded->module ||
		    loaded->program.flags & (PROGRAM_PRINTS | PROGRAM_USES_HEAP) ||
		    loaded->program.n_variables)
			return false;
	}
	return !modules->memory.heap_bytes &&
	       modules->memory.stack_bytes == plan->thread_memory.stack_bytes;
}

static bool renew_heap(struct modules *modules, struct error *err)
{
	struct context *context = modules->context;

	for (struct loaded_program *loaded = modules->table; loaded; loaded = loaded->hh.next)
		unload(context, loaded);
	if (!context->backend->renew_heap(context, err))
		return false;
	modules->is_heap_used = false;
	modules->memory = (struct thread_memory){0};
	return true;
}

/* A heap of another size is always a renewed one, since the first can never be freed. */
static bool set_memory(struct modules *modules, struct thread_memory wanted, bool uses_heap,
                       struct error *err)
{
	struct context *context = modules->context;
	struct thread_memory *memory = &modules->memory;

	if ((wanted.heap_bytes || memory->heap_bytes || (uses_heap && modules->is_heap_used)) &&
	    !renew_heap(modules, err))
		return false;
	if (wanted.heap_bytes && !context->backend->size_heap(context, wanted.heap_bytes, err))
		return false;
	memory->heap_bytes = wanted.heap_bytes;
	modules->is_heap_used |= uses_heap;
	if (wanted.stack_bytes != memory->stack_bytes &&
	    !context->backend->size_stack(context, wanted.stack_bytes, err))
		return false;
	memory->stack_bytes = wanted.stack_bytes;
	return true;
}

bool modules_prepare_memory(struct modules *modules, const struct plan *plan, struct error *err)
{
	struct thread_memory wanted = plan->thread_memory;
	uint32_t flags = 0;

	for (size_t i = 0; i < plan->n_user_kernels; i++)
		flags |= find(modules, plan->kernels[i].program)->program.flags;
	if (!(flags & PROGRAM_USES_HEAP))
		wanted.heap_bytes = 0;
	return set_memory(modules, wanted, flags & PROGRAM_USES_HEAP, err);
}

bool modules_hold_memory(const struct modules *modules)
{
	return modules->memory.heap_bytes || modules->memory.stack_bytes;
}

/* If that fails, the next job meets the error. */
void modules_trim(struct modules *modules)
{
	struct error ignored;

	set_memory(modules, (struct thread_memory){0}, false, &ignored);
}

struct slice loaded_variable(const struct context *context, const struct loaded_program *loaded,
                             size_t index)
{
	return (struct slice){context->backend->variable(loaded->module, index), 0,
	                      loaded->program.variables[index].size};
}

static bool copy_variable(struct context *context, const struct loaded_program *loaded,
                          size_t index, enum direction direction, struct error *err)
{
	struct slice live = loaded_variable(context, loaded, index);
	struct slice saved = {loaded->initial, 0, live.size};

	for (size_t i = 0; i < index; i++)
		saved.offset += loaded->program.variables[i].size;
	return slice_copy(context, direction, live, saved, err);
}

bool loaded_save_variable(struct context *context, struct loaded_program *loaded, size_t index,
                          struct error *err)
{
	uint64_t size = 0;

	if (loaded->is_saved[index])
		return true;
	for (size_t i = 0; !loaded->initial && i < loaded->program.n_variables; i++)
		size += loaded->program.variables[i].size;
	if (!loaded->initial)
		loaded->initial = context->backend->allocate(context, MEMORY_DEVICE, size, err);
	loaded->is_saved[index] =
	        loaded->initial && copy_variable(context, loaded, index, FROM_DEVICE, err);
	return loaded->is_saved[index];
}

/* Until a kernel has run, the writable variables are as loaded, and can be saved. */
static bool reset_variables(struct context *context, struct loaded_program *loaded,
                            struct error *err)
{
	for (size_t i = 0; i < loaded->program.n_variables; i++)
		if (loaded->is_saved[i] ? !copy_variable(context, loaded, i, TO_DEVICE, err)
		                        : loaded->program.variables[i].is_writable &&
		                                  !loaded_save_variable(context, loaded, i, err))
			return false;
	return true;
}

struct loaded_program *modules_prepare(struct modules *modules, uint64_t id, uint64_t ticket,
                                       struct error *err)
{
	struct loaded_program *loaded = find(modules, id);

	if (!loaded->module)
		loaded->module =
		        modules->context->backend->load(modules->context, &loaded->program, err);
	if (!loaded->module ||
	    (loaded->prepared_for != ticket && !reset_variables(modules->context, loaded, err)))
		return NULL;
	loaded->prepared_for = ticket;
	return loaded;
}
