/* Says where in its job a run has failed. */
#pragma once

#include "daemon/jobs/state.h"

/* Adds what is known to the error. For a fault, returns the step at fault if that is known. */
const struct step_spec *blame(const struct run *run, struct error *err);

/* A line for the job's log if its kernels could run out of a heap that it left small, or "". */
const char *warn_of_heap(const struct run *run);
