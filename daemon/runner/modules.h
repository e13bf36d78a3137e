/* The programs that the daemon has sent, loaded onto the device when a plan first uses them. */
#pragma once

#include <uthash.h>

#include "daemon/runner/backend.h"

struct loaded_program {
	uint64_t id;
	struct arena arena;
	struct program program;
	struct module *module;
	struct memory *initial; /* what the variables held when it was loaded */
	bool *is_saved;         /* for each variable; those that nothing changes are left out */
	uint64_t prepared_for;  /* the ticket of the last job that used it */
	UT_hash_handle hh;
};

struct modules {
	struct context *context;
	struct loaded_program *table;
	bool is_heap_used;
	struct thread_memory memory; /* that the context has now */
};

void modules_add(struct modules *modules, uint64_t id, struct span encoded);
void modules_forget(struct modules *modules, uint64_t id);

/* Whether a plan's programs are loaded, and have no state that a job could leave behind. */
bool modules_are_ready(const struct modules *modules, const struct plan *plan);
/* Call before a plan's programs are prepared. Afterwards the heap and the stacks have the plan's
 * sizes and, if the programs use the heap, it is empty. */
bool modules_prepare_memory(struct modules *modules, const struct plan *plan, struct error *err);
/* Whether an earlier job has left a heap or stacks of its own size, which modules_trim() frees. */
bool modules_hold_memory(const struct modules *modules);
void modules_trim(struct modules *modules);
/* Loads the program, or resets its variables if an earlier job has used it. */
struct loaded_program *modules_prepare(struct modules *modules, uint64_t id, uint64_t ticket,
                                       struct error *err);

struct slice loaded_variable(const struct context *context, const struct loaded_program *loaded,
                             size_t index);
/* Call before the host writes a variable, so that it is reset for the next job too. */
bool loaded_save_variable(struct context *context, struct loaded_program *loaded, size_t index,
                          struct error *err);
