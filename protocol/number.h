/* Numbers on their way between JSON and a dtype, exactly or not at all. */
#pragma once

#include "base/json.h"
#include "protocol/dtype.h"

struct number {
	enum { NUMBER_BOOL, NUMBER_INTEGER, NUMBER_REAL } kind;
	bool negative;      /* of an integer */
	uint64_t magnitude; /* of a bool or an integer */
	double real;        /* the nearest double, whatever the kind */
};

struct number number_from_double(double real);
struct number number_from_integer(bool negative, uint64_t magnitude);
/* Takes a number, a bool, or a string with an integer, "NaN", "Infinity" or "-Infinity". */
bool number_from_json(const cJSON *value, struct number *number, struct error *err);

/* Whether it is a whole number in this range. */
bool number_is_within(const struct number *number, uint64_t lowest, uint64_t highest,
                      struct error *err);

/* Writes one element, or one part of a complex one, so at most 8 bytes. Refuses a fraction for an
 * integer type, and a value out of range for any type. */
bool number_store(const struct number *number, enum dtype dtype, void *element, struct error *err);

/* The value of one element or part, rounded if it is a large integer. */
double number_load(enum dtype dtype, const void *element);

/* Appends one element as the shortest JSON that reads back to the same bits. */
void number_print(struct bytes *out, enum dtype dtype, const void *element);
