/* The buffers that stay on the device between jobs.
 *
 * A job that fails loses the kept buffers that it may have written. A kernel can cast `const` away,
 * so that would be all that it has pointers to. But a failed comparison is an everyday event, and
 * must not cost its inputs. So a job that compares has those inputs backed up. */
#pragma once

#include "daemon/runner/pool.h"

struct keep {
	struct pool *pool;
	struct kept *table;
	struct bytes backups;
	bool is_backed_up; /* all that the job at hand has only const pointers to */
};

/* Takes over the block. */
void keep_add(struct keep *keep, uint64_t id, struct block *block);
struct block *keep_find(const struct keep *keep, uint64_t id);
void keep_forget(struct keep *keep, uint64_t id);

/* Does nothing unless the job compares, and there is ample room. */
bool keep_back_up(struct keep *keep, const struct plan *plan, struct error *err);
/* Waits for the device. */
bool keep_restore(const struct keep *keep, struct error *err);
void keep_drop_backups(struct keep *keep);
