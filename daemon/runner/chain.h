/* Launches on kept buffers that go to the device as one group. Such a job cannot be repeated to
 * find out whether it was to blame. So kernels/link.cu follows each launch: it checks the job's
 * guard zones and then signals its fence, at far less cost than a copy and a signal of their own.
 */
#pragma once

#include "daemon/runner/commands.h"

enum { MAX_CHAIN_JOBS = GROUP_LAUNCHES / 2 };

/* Pinned memory, in which a link leaves zones that have changed. It is made on first use. */
bool chain_reserve_evidence(struct context *context, struct memory **evidence);
/* Adds the launch of a job whose buffers are loaded, and its link. Sets the job's fence. */
void chain_add(struct job *job, struct memory *evidence, struct launch_group *group);
/* For the job whose fence a fault kept from passing: if its link made that fault, says why. */
void chain_explain_fault(struct job *job, const struct memory *evidence);
