/* An array as a run of little-endian, row-major bytes in a descriptor: what a region takes. */
#pragma once

#include "base/error.h"
#include "protocol/shape.h"

struct array {
	enum dtype dtype;
	size_t rank;
	uint64_t sides[MAX_RANK];
	uint64_t size; /* in bytes */
	int fd;        /* its own, or -1 */
	uint64_t offset;
	char *data;   /* NULL unless it is mapped */
	bool is_copy; /* the descriptor is memory of its own, and not the file */
};

/* No byte of a PNG or a zip inflates to more than this many. */
enum { MAX_DEFLATE_RATIO = 1032 };

#define NO_ARRAY ((struct array){.fd = -1})

static inline struct shape array_shape(const struct array *array)
{
	return (struct shape){(uint64_t *)array->sides, array->rank};
}

/* Sets the size from the dtype and the sides. */
bool array_measure(struct array *array, struct error *err);
/* Takes the sides, and measures it. */
bool array_set_shape(struct array *array, struct shape shape, struct error *err);
/* Measures it, and gives it new memory, mapped at `data`. */
bool array_allocate(struct array *array, struct error *err);
/* Maps an array whose descriptor is our own memory, which nobody else can shrink. */
bool array_map(struct array *array, struct error *err);
void array_unmap(struct array *array);
/* Measures it, and gives it new memory with these contents. That is not mapped. */
bool array_copy_in(struct array *array, struct span contents, struct error *err);
/* Moves its data from the descriptor that has them to new memory, which is mapped. */
bool array_load(struct array *array, struct error *err);
/* Gives it memory of its own, unless it has that already. */
bool array_copy(struct array *array, struct error *err);
void array_close(struct array *array);
/* Closes the array, and puts another in its place. */
void array_replace(struct array *array, struct array *other);

/* For the formats' own reads and writes. A write moves `offset` on. */
bool array_read_part(int fd, void *data, size_t size, uint64_t offset, struct error *err);
bool array_write_part(int fd, struct span data, uint64_t *offset, struct error *err);
