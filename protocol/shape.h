/* The sides of a row-major array. */
#pragma once

#include "protocol/dtype.h"

enum { MAX_RANK = 32 };

struct shape {
	uint64_t *sides;
	size_t rank;
};

/* Returns false if the array's size in bytes would reach 2^62. */
bool shape_size(struct shape shape, enum dtype dtype, uint64_t *size);
/* The product of the sides from `first` up to `end`, of a shape that has a size. */
uint64_t shape_product(struct shape shape, size_t first, size_t end);
bool shape_equal(struct shape a, struct shape b);
/* Whether one of two shapes of equal size only merges neighbouring axes of the other.
 * Any other change, such as [2, 3] to [3, 2], would scramble the data. */
bool shape_regroups(struct shape a, struct shape b);

/* For messages: "[2, 3]". A struct, so that it can be returned. */
struct shape_text {
	char text[160];
};
struct shape_text shape_text(struct shape shape);
