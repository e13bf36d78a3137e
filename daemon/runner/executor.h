/* Runs plans on one open device, through whichever backend opened it. */
#pragma once

#include "daemon/ipc/outcome.h"
#include "daemon/ipc/window.h"
#include "daemon/runner/buffers.h"
#include "daemon/runner/modules.h"

struct executor {
	struct context *context;
	struct window *window;
	struct modules modules;
	struct buffers buffers;

	/* For the job at hand. */
	const struct plan *plan;
	struct arena arena;
	struct resident **kernels;
	struct slice *bindings;
	struct outcome *outcome;
	bool has_run_user_code;
	struct bytes outputs;
	struct bytes times;
	struct bytes passes;
	struct bytes printed;
};

bool executor_init(struct executor *executor, struct context *context, struct window *window,
                   struct error *err);

/* The outcome points into the executor, until the next call. */
void executor_run(struct executor *executor, uint64_t ticket, const struct plan *plan,
                  struct outcome *outcome);

/* For commands that have a body. */
bool executor_run_commands(struct executor *executor, const struct plan_command *commands,
                           size_t count, struct error *err);
