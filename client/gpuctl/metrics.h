/* Reads the table that Nsight Compute prints with --csv --page raw --print-units base. */
#pragma once

#include "base/json.h"

/* What to ask it for, with --metrics. For free(). The stalls come with a section. */
char *metrics_list(void);
#define STALLS_SECTION "WarpStateStats"

/* An object for each launch that was measured, in the form that docs/gpuctl.md gives. */
cJSON *metrics_read(const char *output);
