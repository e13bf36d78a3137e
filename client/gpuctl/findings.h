/* Reads what Compute Sanitizer prints. */
#pragma once

#include "base/json.h"

struct findings {
	/* One for each problem and place, in the form that docs/gpuctl.md gives. */
	cJSON *list;
	/* The first thing that it says which is neither a finding nor a summary, or NULL. */
	char *complaint;
	bool says_clean; /* each report has a summary that counts nothing */
};

struct findings findings_read(const char *output);
void findings_free(struct findings *findings);

/* Appends one sentence, which starts with the file and the line if they are known. */
void finding_describe(struct bytes *out, const cJSON *finding);
