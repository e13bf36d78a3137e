#include "client/python/extension/arrays.h"

#include "client/python/extension/hooks.h"
#include "protocol/dtype_reader.h"

/* Whether gpud.empty() has been called, so that a view may lie in shared memory. */
static bool has_shared_arrays;

PyObject *arrays_note_shared(UNUSED PyObject *module, UNUSED PyObject *unused)
{
	has_shared_arrays = true;
	return Py_NewRef(Py_None);
}

PyObject *arrays_spell_dtype(UNUSED PyObject *module, PyObject *name)
{
	const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
	enum dtype dtype;

	if (!text)
		return NULL;
	return dtype_find(text, &dtype) ? PyUnicode_FromString(dtype_names[dtype])
	                                : Py_NewRef(Py_None);
}

static bool find_dtype(const char *format, enum gpud_dtype *dtype)
{
	static const char letters[] = "?bhilqBHILQefd";
	static const enum gpud_dtype dtypes[] = {
	        GPUD_BOOL,   GPUD_INT8,    GPUD_INT16,   GPUD_INT32,  GPUD_INT64,
	        GPUD_INT64,  GPUD_UINT8,   GPUD_UINT16,  GPUD_UINT32, GPUD_UINT64,
	        GPUD_UINT64, GPUD_FLOAT16, GPUD_FLOAT32, GPUD_FLOAT64};
	const char *letter = format[0] && !format[1] ? strchr(letters, format[0]) : NULL;

	_Static_assert(sizeof(long) == sizeof(int64_t), "l and L have 64 bits");
	if (letter)
		*dtype = dtypes[letter - letters];
	else if (!strcmp(format, "Zf"))
		*dtype = GPUD_COMPLEX64;
	else if (!strcmp(format, "Zd"))
		*dtype = GPUD_COMPLEX128;
	else
		return false;
	return true;
}

static bool may_be_shared(PyObject *array)
{
	OWNED PyObject *base = has_shared_arrays ? PyObject_GetAttr(array, WORD(base)) : NULL;

	return base && base != Py_None;
}

/* For the usual array. The session sees to all others, and names what is wrong with one. */
static bool describe_usual(PyObject *value, bool is_output, struct arena *arena,
                           struct gpud_array *array)
{
	Py_buffer view;

	if (!Py_IS_TYPE(value, (PyTypeObject *)hooks.ndarray) || may_be_shared(value))
		return false;
	if (PyObject_GetBuffer(value, &view, is_output ? PyBUF_RECORDS : PyBUF_RECORDS_RO)) {
		PyErr_Clear();
		return false;
	}

	size_t size = view.ndim * sizeof(int64_t);
	*array = (struct gpud_array){view.buf, .rank = view.ndim,
	                             .shape = arena_copy(arena, view.shape, size),
	                             .strides = arena_copy(arena, view.strides, size)};
	bool is_usual = find_dtype(view.format, &array->dtype);
	PyBuffer_Release(&view);
	return is_usual;
}

int64_t *array_read_sides(PyObject *tuple, struct arena *arena)
{
	int64_t *sides = ARENA_NEW(arena, int64_t, PyTuple_Size(tuple));

	for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
		sides[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
	return sides;
}

/* From a gpud.arrays.View. */
static bool read_view(PyObject *view, struct arena *arena, struct gpud_array *array,
                      PyObject **result)
{
	unsigned long long address;
	unsigned long long stream;
	unsigned long long offset;
	PyObject *shape;
	PyObject *strides;
	PyObject *owner;
	int is_swapped;
	int is_cuda;

	*array = (struct gpud_array){0};
	if (!PyArg_ParseTuple(view, "OOKiO!OppKzK", result, &owner, &address, &array->dtype,
	                      &PyTuple_Type, &shape, &strides, &is_swapped, &is_cuda, &stream,
	                      &array->region, &offset))
		return false;
	/* NOLINTBEGIN(performance-no-int-to-ptr): Python has no other way to give them */
	array->data = (void *)address;
	array->stream = (void *)stream;
	/* NOLINTEND(performance-no-int-to-ptr) */
	array->flags = (is_swapped ? GPUD_ARRAY_SWAPPED : 0) | (is_cuda ? GPUD_ARRAY_CUDA : 0);
	array->byte_offset = offset;
	array->rank = PyTuple_Size(shape);
	array->shape = array_read_sides(shape, arena);
	if (PyTuple_Check(strides) && PyTuple_Size(strides) == PyTuple_Size(shape))
		array->strides = array_read_sides(strides, arena);
	return !PyErr_Occurred();
}

bool array_describe(struct encoder *encoder, PyObject *name, PyObject *value, bool is_output,
                    struct gpud_array **array, PyObject **result)
{
	struct gpud_array *described = ARENA_NEW(&encoder->arena, struct gpud_array, 1);

	if (describe_usual(value, is_output, &encoder->arena, described)) {
		*array = described;
		*result = value;
		return !PyList_Append(encoder->held, value);
	}

	OWNED PyObject *view = PyObject_CallMethod(encoder->session, "view", "OOO", name, value,
	                                           is_output ? Py_True : Py_False);
	if (view == Py_None)
		return true;
	if (!view || PyList_Append(encoder->held, view) ||
	    !read_view(view, &encoder->arena, described, result))
		return false;
	*array = described;
	return true;
}

PyObject *array_tuple_of(const int64_t *sides, size_t rank, int64_t factor)
{
	OWNED PyObject *tuple = PyTuple_New((Py_ssize_t)rank);

	for (size_t i = 0; tuple && i < rank; i++) {
		PyObject *side = PyLong_FromLongLong(sides[i] * factor);

		if (!side)
			return NULL;
		PyTuple_SetItem(tuple, (Py_ssize_t)i, side);
	}
	return give_away(&tuple);
}

PyObject *array_create(const struct gpud_array *layout, void **data)
{
	OWNED PyObject *shape = array_tuple_of(layout->shape, layout->rank, 1);
	OWNED PyObject *array = shape ? PyObject_CallFunctionObjArgs(
	                                        hooks.empty, shape,
	                                        PyTuple_GetItem(hooks.dtypes, layout->dtype), NULL)
	                              : NULL;
	Py_buffer view;

	if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE))
		return NULL;
	*data = view.buf;
	PyBuffer_Release(&view);
	return give_away(&array);
}
