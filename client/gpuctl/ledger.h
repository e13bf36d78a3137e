/* The files and kept buffers that a batch's jobs write, so that no later job reads one too early,
 * or stale. */
#pragma once

#include "client/jobfile/job_file.h"

/* A zeroed one is empty. */
struct ledger {
	struct ledger_entry *entries;
	struct bytes broken_texts; /* of jobs that are not JSON, and may have been meant to write
	                              whatever they name */
};

/* Whether an unresolved job uses a file that an earlier job has yet to write. */
bool ledger_blocks(const struct ledger *ledger, struct job_file *job);
/* Notes what the job will write. Fails if it reads what a failed job should have written. */
bool ledger_enter(struct ledger *ledger, struct job_file *job, size_t index, struct error *err);
void ledger_enter_broken(struct ledger *ledger, const struct job_file *job);
void ledger_settle(struct ledger *ledger, size_t index, bool succeeded);
void ledger_free(struct ledger *ledger);
