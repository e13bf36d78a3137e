/* Copies the caller's arrays in host memory to and from a buffer's bytes: row-major, and in this
 * machine's byte order. Large copies are shared among threads. */
#pragma once

#include "client/lib/view.h"

enum copy_direction { COPY_PACK, COPY_UNPACK };

struct copy {
	const struct view *view;
	char *packed;
};

void copy_all(enum copy_direction direction, const struct copy *copies, size_t count);

/* Gives new memory its pages, sooner than touching them one by one would. */
void copy_populate(void *pages, uint64_t size);
