/* gpud._gpud: libgpud for Python. It holds what a call cannot afford to do in Python, and leaves
 * the rest to the package, through gpud.hooks. _gpud.pyi describes each type and function. */
#pragma once

#include <Python.h>
#include <gpud.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"

#define OWNED __attribute__((cleanup(drop_reference)))

static inline void drop_reference(PyObject **object)
{
	Py_XDECREF(*object);
}

/* Returns the reference, which its variable no longer drops. */
static inline PyObject *give_away(PyObject **object)
{
	PyObject *given = *object;

	*object = NULL;
	return given;
}

static inline bool is_instance(PyObject *object, PyObject *type)
{
	return PyObject_TypeCheck(object, (PyTypeObject *)type);
}

/* Frees the memory of an instance of one of our types, or of a subclass. */
static inline void free_instance(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);

	((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
	Py_DECREF(type);
}
