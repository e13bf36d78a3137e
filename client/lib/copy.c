#include "client/lib/copy.h"

#include <sys/mman.h>

#include "client/lib/threads.h"

/* A part is worth handing to another thread, and is no more than one huge page. */
#define MIN_PART_BYTES (32 * KIB)
#define MAX_PART_BYTES (2 * MIB)

struct task {
	enum copy_direction direction;
	const struct copy *copies;
	size_t count;
	uint64_t part_bytes;
};

/* Inlined with a constant size, so that each element is one load and one store. */
static inline __attribute__((always_inline)) void move_elements(char *to, int64_t to_stride,
                                                                const char *from,
                                                                int64_t from_stride, uint64_t count,
                                                                size_t size, bool swaps)
{
	for (; count--; to += to_stride, from += from_stride) {
		uint64_t element = 0;

		memcpy(&element, from, size);
		if (swaps)
			element = __builtin_bswap64(element) >> (64 - 8 * size);
		memcpy(to, &element, size);
	}
}

/* Moves numbers: whole elements, or one part of each complex one. */
static void move_parts(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                       uint64_t count, size_t size, bool swaps)
{
	if (size == 1)
		move_elements(to, to_stride, from, from_stride, count, 1, false);
	else if (size == 2)
		move_elements(to, to_stride, from, from_stride, count, 2, swaps);
	else if (size == 4)
		move_elements(to, to_stride, from, from_stride, count, 4, swaps);
	else
		move_elements(to, to_stride, from, from_stride, count, 8, swaps);
}

static void move_row(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     uint64_t count, const struct view *view)
{
	bool swaps = view->array.flags & GPUD_ARRAY_SWAPPED;
	size_t size = view_element_size(view);
	size_t part = dtype_size(dtype_part((enum dtype)view->array.dtype));

	if (!swaps && to_stride == from_stride) {
		memcpy(to, from, count * size);
		return;
	}
	for (size_t at = 0; at < size; at += part)
		move_parts(to + at, to_stride, from + at, from_stride, count, part, swaps);
}

/* From the byte `start` of the packed form up to `end`. */
static void copy_rows(enum copy_direction direction, struct copy copy, uint64_t start, uint64_t end)
{
	const struct gpud_array *array = &copy.view->array;
	int64_t size = (int64_t)view_element_size(copy.view);
	size_t rank = array->rank;
	uint64_t index[MAX_RANK + 1] = {0};
	char *element = array->data;

	while (rank && array->shape[rank - 1] == 1)
		rank--;

	size_t last = rank ? rank - 1 : 0;
	uint64_t length = rank ? array->shape[last] : 1;
	int64_t stride = rank ? array->strides[last] : size;
	for (uint64_t axis = rank, rest = start / size; axis--; rest /= array->shape[axis]) {
		index[axis] = rest % array->shape[axis];
		element += (int64_t)index[axis] * array->strides[axis];
	}
	for (;;) {
		uint64_t count = MIN(length - index[last], (end - start) / size);

		if (direction == COPY_PACK)
			move_row(copy.packed + start, size, element, stride, count, copy.view);
		else
			move_row(element, stride, copy.packed + start, size, count, copy.view);
		start += count * size;
		if (start == end)
			return;

		size_t axis = last;
		do {
			element -= (int64_t)index[axis] * array->strides[axis];
			index[axis--] = 0;
		} while (index[axis] + 1 == (uint64_t)array->shape[axis]);
		index[axis]++;
		element += array->strides[axis];
	}
}

static void copy_range(enum copy_direction direction, struct copy copy, uint64_t start,
                       uint64_t end)
{
	char *data = copy.view->array.data;

	if (!copy.view->is_packed)
		copy_rows(direction, copy, start, end);
	else if (direction == COPY_PACK)
		memcpy(copy.packed + start, data + start, end - start);
	else
		memcpy(data + start, copy.packed + start, end - start);
}

static void copy_part(void *context, size_t part)
{
	const struct task *task = context;
	const struct copy *copy = task->copies;

	for (; part >= howmany(copy->view->size, task->part_bytes); copy++)
		part -= howmany(copy->view->size, task->part_bytes);
	copy_range(task->direction, *copy, part * task->part_bytes,
	           MIN((part + 1) * task->part_bytes, copy->view->size));
}

void copy_all(enum copy_direction direction, const struct copy *copies, size_t count)
{
	struct task task = {direction, copies, count, MIN_PART_BYTES};
	uint64_t size = 0;
	size_t n_parts = 0;

	for (size_t i = 0; i < count; i++)
		size += copies[i].view->size;
	if (size < 2 * MIN_PART_BYTES) {
		for (size_t i = 0; i < count; i++)
			if (copies[i].view->size)
				copy_range(direction, copies[i], 0, copies[i].view->size);
		return;
	}
	while (task.part_bytes < MIN(size / threads_count() / 4, MAX_PART_BYTES))
		task.part_bytes *= 2;
	for (size_t i = 0; i < count; i++)
		n_parts += howmany(copies[i].view->size, task.part_bytes);
	threads_share(n_parts, copy_part, &task);
}

/* If this fails, the pages come when they are touched. */
static void populate_part(void *context, size_t part)
{
	const struct span *pages = context;
	uint64_t start = part * MAX_PART_BYTES;

	madvise((char *)pages->data + start, MIN(pages->size - start, MAX_PART_BYTES),
	        MADV_POPULATE_WRITE);
}

void copy_populate(void *pages, uint64_t size)
{
	threads_share(howmany(size, MAX_PART_BYTES), populate_part, &(struct span){pages, size});
}
