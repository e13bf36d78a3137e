/* How a run went, as its runner reports it. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define NOWHERE UINT64_MAX

struct step_time {
	uint64_t step;
	uint64_t min_ns, median_ns, max_ns;
};

/* A comparison that passed. */
struct step_pass {
	uint64_t step;
	double max_error;
	double atol;
};

/* What kernels/portable/compare.inc finds. */
struct verdict {
	uint64_t count; /* of elements that differ too much */
	uint64_t first;
	double max_error;
	double atol;
	uint64_t actual[2], expected[2]; /* the first such elements, in their low bytes */
};

/* Where an exported buffer lies in its memory. This stands in for the run's outputs. */
struct export_layout {
	uint64_t bytes;
	uint64_t offset;
};

struct outcome {
	uint64_t ticket;
	bool succeeded;

	/* These tell of a failure. */
	struct error error;
	uint64_t step;               /* the number of the step that failed, or NOWHERE */
	uint64_t buffer;             /* the index of the buffer that did, or NOWHERE */
	bool has_launched;           /* so its buffers may have changed */
	bool may_have_written_const; /* even those that kernels had only const pointers to */
	bool fatal;                  /* the runner starts nothing more, and waits to be killed */
	struct verdict verdict;      /* after ERR_MISMATCH */

	uint64_t run_ns;
	struct span times;  /* of struct step_time, by step */
	struct span passes; /* of struct step_pass, by step */
	struct span printed;
	struct span outputs; /* after success, the inline outputs end to end, in the plan's order */
};

/* Finds a step's record among `times` or `passes`, or returns NULL. */
void *outcome_find_step(struct span records, size_t record_size, uint64_t step);
/* Adds to `passes`. Of a step's rounds in a loop, the one with the largest error counts. */
void outcome_add_pass(struct bytes *passes, uint64_t step, const struct verdict *verdict);

void outcome_encode(struct bytes *out, const struct outcome *outcome);
/* The outcome points into `encoded`. */
bool outcome_decode(struct span encoded, struct outcome *outcome);
