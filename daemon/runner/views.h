/* Parts of kept buffers. A view that is not in place is an ordinary buffer, which is copied from
 * its part on the device, and back. */
#pragma once

#include "daemon/runner/job.h"

/* Once the kept buffers are placed. */
void views_place(struct job *job);
/* Both enqueue copies: before the job's commands, and after them. The second also writes the
 * outputs that go into kept buffers. */
bool views_load(const struct job *job, struct error *err);
bool views_store(const struct job *job, struct error *err);
