/* Decides whether each view of a kept buffer is used where it lies, or through a copy. */
#pragma once

#include "daemon/spec/job.h"

/* Gives the commands one buffer for views of the same bytes, so that they need no second copy. */
void views_merge(const struct job_spec *job, struct plan_binding *bindings, size_t n_bindings);
/* Call once the plan's buffers tell how commands use them. Passes that on to the wholes. */
bool views_bind(const struct job_spec *job, struct plan_buffer *buffers, struct error *err);
