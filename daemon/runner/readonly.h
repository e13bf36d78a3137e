/* Keeps users' kernels from changing read-only buffers. A kernel that might write to one gets a
 * mapping of it that the device refuses to write to. Where the API has no such thing, it gets a
 * copy, the stand-in, which is compared with the buffer after each of the job's steps. */
#pragma once

#include "daemon/runner/job.h"

/* Call once the buffer is placed. */
bool readonly_protect(struct job *job, size_t index, struct error *err);
/* What a launch of a user's kernel gets for one of its bindings, from its offset on. */
struct slice readonly_choose(const struct job *job, const struct plan_command *launch,
                             const struct plan_binding *binding);
/* Call around each command that is in no other. */
bool readonly_before(struct job *job, const struct plan_command *command, struct error *err);
bool readonly_after(struct job *job, const struct plan_command *command, struct error *err);
