/* Prints a run's reply straight into its call, with no JSON tree in between. */
#pragma once

#include "daemon/jobs/state.h"

/* Reads only the run, so it may run on any thread. */
void reply_print_result(const struct run *run);
void reply_print_export(const struct run *run);
void reply_print_failure(const struct run *run, const struct error *err);
