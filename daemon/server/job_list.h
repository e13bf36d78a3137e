/* The `jobs` method. */
#pragma once

#include "daemon/server/call.h"

void job_list_run(struct call *call);
