/* Times a command's body by the device's clock. Every run starts from the same state, so the
 * outputs are those of a single run, and a kernel gains nothing by remembering the last one. */
#pragma once

#include "daemon/runner/executor.h"

bool timing_run(struct executor *executor, const struct plan_command *command, struct error *err);
