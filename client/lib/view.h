/* One of the caller's arrays, checked and measured. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "client/lib/gpud.h"
#include "protocol/shape.h"

struct view {
	struct gpud_array array; /* with strides, and copies of what it points to but the data */
	uint64_t size;           /* of its elements, in bytes */
	bool is_packed;          /* as a buffer's bytes are */
	uintptr_t start, end;    /* of the bytes that it spans */
};

bool view_init(struct view *view, const struct gpud_array *array, struct arena *arena,
               struct error *err);

static inline struct shape view_shape(const struct view *view)
{
	return (struct shape){(uint64_t *)view->array.shape, view->array.rank};
}

static inline size_t view_element_size(const struct view *view)
{
	return dtype_size((enum dtype)view->array.dtype);
}

static inline bool view_is_on_device(const struct view *view)
{
	return view->array.flags & GPUD_ARRAY_CUDA && view->size;
}

/* Whether the daemon can use it where it lies. */
static inline bool view_is_shared(const struct view *view)
{
	return view->array.region && view->is_packed && view->size;
}

/* Whether each axis steps over all that the smaller ones span, so that no two elements overlap. */
bool view_is_distinct(const struct view *view);
bool view_equals(const struct view *one, const struct view *other);
/* Whether they have a byte in common. Interleaved arrays, such as two columns, have none. */
bool view_overlaps(const struct view *one, const struct view *other);
