/* Python's arrays as libgpud's. NumPy's are read through the buffer protocol, so that one build
 * serves every version of NumPy. */
#pragma once

#include "client/python/extension/encoder.h"

/* Leaves `array` NULL if the value is none. `result` is what the caller gets back for an output,
 * and is held for the job. */
bool array_describe(struct encoder *encoder, PyObject *name, PyObject *value, bool is_output,
                    struct gpud_array **array, PyObject **result);
/* A new NumPy array, and its memory. */
PyObject *array_create(const struct gpud_array *layout, void **data);

/* Reads a tuple of integers into the arena. */
int64_t *array_read_sides(PyObject *tuple, struct arena *arena);
PyObject *array_tuple_of(const int64_t *sides, size_t rank, int64_t factor);
PyObject *arrays_note_shared(PyObject *module, PyObject *unused);
/* A dtype's name from any spelling that a job takes, or None. */
PyObject *arrays_spell_dtype(PyObject *module, PyObject *name);
