/* The code of launches. What gpud_run() remembers by itself comes and goes; the kernels of
 * gpud_prepare() stay. */
#pragma once

#include "client/lib/engine.h"

struct gpud_kernel {
	struct gpud *gpud;
	struct gpud_launch launch; /* with copies of its strings */
	bool is_callers;
	size_t size;            /* of its texts */
	struct gpud_code *code; /* NULL if its keys are wrong */
	struct gpud_kernel *prev, *next;
};

/* The code of a launch, for gpud_code_free(). */
struct gpud_code *kernels_get_code(struct gpud *gpud, const struct gpud_launch *launch,
                                   struct error *err);
void kernels_free(struct gpud *gpud);
