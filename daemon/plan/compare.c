#include "daemon/ipc/outcome.h"
#include "daemon/plan/builtin.h"

enum { THREADS = 256, MAX_BLOCKS = 1024, TALLY_BYTES = 24 };
enum { MEASURE, COUNT, CONCLUDE };

bool plan_compare(struct planner *planner, const struct op_spec *op)
{
	const struct buffer_spec *actual = &planner->job->buffers[op->args[0]];
	struct variant variant = {BUILTIN_COMPARE, THREADS, {{"FORMAT", actual->dtype}}};
	uint64_t count = actual->size / dtype_size(actual->dtype);
	uint64_t n_blocks = MIN(howmany(count, THREADS), MAX_BLOCKS);
	size_t tallies = planner_scratch(planner, SCRATCH_VALUES, 2 * MAX_BLOCKS * TALLY_BYTES);
	size_t verdict = planner_scratch(planner, SCRATCH_INDICES, sizeof(struct verdict));
	double atol = op->atol < 0 && op->rtol == 0 ? 0 : op->atol;

	if (!count)
		return true;
	for (int phase = atol < 0 ? MEASURE : COUNT; phase <= CONCLUDE; phase++)
		LAUNCH(planner, &variant, phase == CONCLUDE ? 1 : n_blocks,
		       buffer_argument(verdict, 0), buffer_argument(tallies, 0),
		       buffer_argument(op->args[0], 0), buffer_argument(op->args[1], 0),
		       integer_argument(count), real_argument(op->rtol), real_argument(atol),
		       integer_argument(n_blocks), integer_argument(phase));
	planner_add_step(planner, (struct step_spec){STEP_CHECK, .verdict = verdict});
	return true;
}
