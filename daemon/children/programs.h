/* Compiled programs, from memory, else from disk, else from a compiler.
 * Jobs that ask for the same one share it, also while it is still on its way. */
#pragma once

#include <uthash.h>

#include "daemon/children/compilers.h"
#include "daemon/children/disk_cache.h"
#include "daemon/ipc/compile.h"
#include "daemon/ipc/program.h"

struct cached_program {
	struct program_key key;
	uint64_t id; /* never reused, so runners know programs by it */
	enum { PROGRAM_READING, PROGRAM_COMPILING, PROGRAM_READY, PROGRAM_FAILED } state;
	struct bytes encoded;
	struct program program; /* once it is ready */

	struct programs *cache;
	size_t holders;
	struct program_hold *waiting;
	struct task telling; /* them, and these two are what they are told */
	const struct error *failure;
	const char *log;
	struct bytes request;
	size_t n_entries;
	struct arena arena;
	struct compile_task compile;
	uv_work_t disk;
	UT_hash_handle hh;
	struct cached_program *prev, *next; /* among the unused, while it has no holder */
};

/* What a program is asked for with. */
struct program_order {
	struct program_key key;
	struct bytes request;
	uint64_t affinity;
	size_t n_entries;
};

/* One job's hold on a program. A zeroed one holds nothing. */
struct program_hold {
	struct cached_program *program;
	/* Called later if the program was not ready. After success, `err` is NULL. */
	void (*settled)(struct program_hold *hold, const struct error *err, const char *log);
	bool waits;
	struct program_hold *prev, *next;
};

struct program_counters {
	uint64_t memory_hits;
	uint64_t disk_hits;
	uint64_t compiles;
};

struct programs {
	uv_loop_t *loop;
	struct compilers *compilers;
	struct disk_cache disk;
	struct cached_program *table;
	struct cached_program *unused; /* least recently used first */
	size_t unused_bytes;
	uint64_t last_id;
	struct program_counters counters;
	bool adds_line_info; /* to users' kernels, for a tool */
};

void programs_init(struct programs *programs, uv_loop_t *loop, struct compilers *compilers,
                   const char *folder, uint64_t max_disk_bytes);
/* Call once the loop has ended. */
void programs_free(struct programs *programs);

/* These two may run on any thread. The second takes as long as the code is. */
void program_order_begin(struct program_order *order, uid_t uid,
                         const struct compile_request *request);
void program_order_write(struct program_order *order, const struct compile_request *request);
/* Whether the program is in memory or on its way, so that the order need not be written. */
bool programs_has(const struct programs *programs, const struct program_order *order);
/* Uses up the order. Returns whether the program is ready now. */
bool programs_acquire(struct programs *programs, struct program_order *order,
                      struct program_hold *hold);
/* A compile that nobody waits for any more is stopped. */
void program_release(struct program_hold *hold);
