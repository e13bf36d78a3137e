/* Makes a launch's bad pointer an error, where a copy would crash. */
#pragma once

#include "client/lib/launch.h"

/* Whether the arrays can be read, and the outputs written. Their sizes must have been checked. */
bool probe_arrays(const struct launch_call *call, struct error *err);
