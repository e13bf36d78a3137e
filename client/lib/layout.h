/* A buffer's dtype and shape, as far as the client can tell them from the job and its arrays.
 * Whatever is wrong with the JSON is left for the daemon to name. */
#pragma once

#include "client/lib/arguments.h"

struct known_layout {
	bool has_dtype;
	bool has_shape;
	enum dtype dtype;
	struct shape shape;
};

struct layout_finder {
	const cJSON *job;
	const struct job_args *arguments;
	struct arena *arena;
	size_t n_visits; /* so far; circles end here */
};

/* What a buffer says of itself, or through `like`. */
struct known_layout layout_stated(struct layout_finder *finder, const cJSON *buffer);
/* Fills in the rest from its arrays, its inline data or the op that writes it. */
void layout_infer(struct layout_finder *finder, const cJSON *buffer, struct known_layout *layout);
/* Checks that data of this dtype and shape fits, and fills in what was not known. */
bool layout_adopt(struct known_layout *layout, enum dtype dtype, struct shape shape,
                  struct error *err);
