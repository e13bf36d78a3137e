/* How a plan went, as its runner reports it. */
#pragma once

#include "protocol/bytes.h"
#include "protocol/error.h"

#define NOWHERE UINT64_MAX

struct step_time {
	uint64_t step;
	uint64_t min_ns, median_ns, max_ns;
};

struct outcome {
	uint64_t ticket;
	bool succeeded;
	struct error error;
	uint64_t step;     /* the number of the step that failed, or NOWHERE */
	uint64_t buffer;   /* the index of the buffer that did, or NOWHERE */
	bool has_launched; /* so its buffers may have changed */
	bool fatal;        /* the runner starts nothing more, and waits to be killed */
	uint64_t run_ns;
	struct span times; /* of struct step_time, by step */
	struct span printed;
	struct span outputs; /* after success, the inline outputs end to end, in the plan's order */
};

void outcome_encode(struct bytes *out, const struct outcome *outcome);
/* The outcome points into `encoded`. */
bool outcome_decode(struct span encoded, struct outcome *outcome);
