#include "client/lib/view.h"

#include <stdlib.h>

#define DTYPE(id, ...) \
	_Static_assert((int)GPUD_##id == (int)DTYPE_##id, "gpud.h must follow dtypes.def");
#include "protocol/dtypes.def"
#undef DTYPE

/* So that a double holds every offset. */
#define MAX_ARRAY_BYTES ((uint64_t)1 << 48)

/* Deciding an overlap is hard in general. Past so many tries it is assumed. */
enum { MAX_TRIES = 1000000 };

static bool check(const struct gpud_array *array, uint64_t *size, struct error *err)
{
	struct shape shape = {(uint64_t *)array->shape, array->rank};

	if ((unsigned)array->dtype >= DTYPE_COUNT)
		return error_set(err, ERR_INVALID, "%d is not a dtype", (int)array->dtype);
	if (array->rank > MAX_RANK)
		return error_set(err, ERR_LIMIT, "an array has at most %d dimensions", MAX_RANK);
	if (!shape_size(shape, (enum dtype)array->dtype, size) || *size > MAX_ARRAY_BYTES)
		return error_set(err, ERR_INVALID, "no array has the shape %s",
		                 shape_text(shape).text);
	return !*size || array->data || error_set(err, ERR_INVALID, "the array is NULL");
}

bool view_init(struct view *view, const struct gpud_array *array, struct arena *arena,
               struct error *err)
{
	*view = (struct view){*array, .is_packed = !(array->flags & GPUD_ARRAY_SWAPPED)};
	if (!check(array, &view->size, err))
		return false;

	int64_t *shape = ARENA_NEW(arena, int64_t, 2 * array->rank);
	int64_t *strides = shape + array->rank;
	uint64_t row_major = view_element_size(view);

	view->start = (uintptr_t)array->data;
	view->end = view->start + (view->size ? row_major : 0);
	for (size_t i = array->rank; i--;) {
		shape[i] = array->shape[i];
		strides[i] = array->strides && shape[i] > 1 && view->size ? array->strides[i]
		                                                          : (int64_t)row_major;
		view->is_packed &= strides[i] == (int64_t)row_major;
		if (view->size)
			*(strides[i] < 0 ? &view->start : &view->end) +=
			        strides[i] * (shape[i] - 1);
		row_major *= shape[i];
	}
	view->array.shape = shape;
	view->array.strides = strides;
	view->array.region = array->region ? arena_string(arena, array->region) : NULL;
	return true;
}

bool view_is_distinct(const struct view *view)
{
	const struct gpud_array *array = &view->array;

	for (size_t axis = 0; view->size && !view->is_packed && axis < array->rank; axis++) {
		uint64_t stride = llabs(array->strides[axis]);
		uint64_t spanned = view_element_size(view);

		for (size_t other = 0; other < array->rank; other++)
			if (other != axis && (uint64_t)llabs(array->strides[other]) <= stride)
				spanned += llabs(array->strides[other]) * (array->shape[other] - 1);
		if (array->shape[axis] > 1 && stride < spanned)
			return false;
	}
	return true;
}

bool view_equals(const struct view *one, const struct view *other)
{
	return one->start == other->start && one->end == other->end &&
	       shape_equal(view_shape(one), view_shape(other)) &&
	       !memcmp(one->array.strides, other->array.strides, one->array.rank * sizeof(int64_t));
}

/* Up to `most` steps of one size. */
struct term {
	uint64_t step, most;
	uint64_t reach, divisor; /* of this and all smaller terms together */
};

static int by_step(const void *a, const void *b)
{
	uint64_t first = ((const struct term *)a)->step;
	uint64_t second = ((const struct term *)b)->step;

	return (first > second) - (first < second);
}

static uint64_t gcd(uint64_t a, uint64_t b)
{
	return b ? gcd(b, a % b) : a;
}

static void add_term(struct term *terms, size_t *count, uint64_t step, uint64_t most)
{
	size_t i = 0;

	while (i < *count && terms[i].step != step)
		i++;
	if (!step || !most)
		return;
	if (i == *count)
		terms[(*count)++] = (struct term){.step = step};
	terms[i].most += most;
}

/* Whether steps of the first `count` terms add up to the distance. */
static bool can_reach(const struct term *terms, size_t count, uint64_t distance, size_t *n_tries)
{
	if (!count)
		return !distance;

	const struct term *term = &terms[count - 1];
	uint64_t rest = term->reach - term->step * term->most;
	if (distance > term->reach || distance % term->divisor)
		return false;
	for (uint64_t steps = distance > rest ? howmany(distance - rest, term->step) : 0;
	     steps <= MIN(term->most, distance / term->step); steps++)
		if (++*n_tries > MAX_TRIES ||
		    can_reach(terms, count - 1, distance - steps * term->step, n_tries))
			return true;
	return false;
}

/* They meet if steps up from the first byte of one, and down from the last of the other, can cover
 * the distance between those two. */
bool view_overlaps(const struct view *one, const struct view *other)
{
	const struct view *views[] = {one, other};
	struct term terms[2 * MAX_RANK + 1];
	size_t count = 0;

	if (MAX(one->start, other->start) >= MIN(one->end, other->end))
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(views); i++) {
		const struct gpud_array *array = &views[i]->array;

		add_term(terms, &count, 1, view_element_size(views[i]) - 1);
		for (size_t axis = 0; axis < array->rank; axis++)
			add_term(terms, &count, llabs(array->strides[axis]),
			         array->shape[axis] - 1);
	}
	qsort(terms, count, sizeof(*terms), by_step);
	for (size_t i = 0; i < count; i++) {
		terms[i].reach = terms[i].step * terms[i].most + (i ? terms[i - 1].reach : 0);
		terms[i].divisor = gcd(terms[i].step, i ? terms[i - 1].divisor : 0);
	}
	return can_reach(terms, count, other->end - 1 - one->start, &(size_t){0});
}
