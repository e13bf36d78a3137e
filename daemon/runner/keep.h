/* The buffers that stay on the device between jobs.
 *
 * A job that fails loses the kept buffers that it may have written. A kernel can cast `const` away,
 * so that would be all that it has pointers to. But a failed comparison is an everyday event, and
 * must not cost its inputs. So a job that compares has those inputs backed up. */
#pragma once

#include "daemon/runner/pool.h"

struct keep {
	struct pool *pool;
	struct kept_block *table;
	size_t n_writable;
};

/* One job's. Zeroed, there are none. */
struct backups {
	struct bytes list;
	bool are_complete; /* of all that the job has only const pointers to */
};

/* Takes over the block. */
void keep_add(struct keep *keep, uint64_t id, struct block *block);
/* Passes a BLOCK_SHARED to the daemon. A read-only one comes back through keep_add_shared(), as to
 * any runner. */
bool keep_share(struct keep *keep, const struct block *block, struct error *err);
/* Takes over the descriptor. */
void keep_add_shared(struct keep *keep, uint64_t id, int fd);
/* Only a read-only buffer can fail, when it is first mapped. */
struct block *keep_find(struct keep *keep, uint64_t id, uint64_t size, struct error *err);
/* Moves a writable buffer to a BLOCK_SHARED, unless it is in one. No other job may have it. */
bool keep_make_shareable(struct keep *keep, uint64_t id, struct error *err);
void keep_forget(struct keep *keep, uint64_t id);

/* Does nothing unless the job compares, and there is ample room. */
bool keep_back_up(struct keep *keep, const struct plan *plan, const struct plan_run *run,
                  struct backups *backups, struct error *err);
/* Waits for the device, if there are any. */
bool keep_restore(const struct keep *keep, const struct backups *backups, struct error *err);
void keep_drop_backups(struct keep *keep, struct backups *backups);
