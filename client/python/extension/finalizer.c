#include "client/python/extension/finalizer.h"

struct finalizer {
	PyObject_HEAD PyObject *function;
	PyObject *args;
};

static PyObject *finalizer_new(PyTypeObject *type, PyObject *args, UNUSED PyObject *keywords)
{
	struct finalizer given;

	if (!PyArg_ParseTuple(args, "OO!", &given.function, &PyTuple_Type, &given.args))
		return NULL;

	struct finalizer *finalizer = (struct finalizer *)PyType_GenericAlloc(type, 0);
	if (finalizer) {
		finalizer->function = Py_NewRef(given.function);
		finalizer->args = Py_NewRef(given.args);
	}
	return (PyObject *)finalizer;
}

static void finalizer_dealloc(PyObject *self)
{
	struct finalizer *finalizer = (struct finalizer *)self;
	PyObject *type;
	PyObject *value;
	PyObject *traceback;

	PyErr_Fetch(&type, &value, &traceback);

	PyObject *result = PyObject_CallObject(finalizer->function, finalizer->args);
	if (!result)
		PyErr_WriteUnraisable(finalizer->function);
	Py_XDECREF(result);
	PyErr_Restore(type, value, traceback);
	Py_DECREF(finalizer->function);
	Py_DECREF(finalizer->args);
	free_instance(self);
}

PyType_Spec finalizer_spec = {
        "gpud._gpud.Finalizer",
        sizeof(struct finalizer),
        .flags = Py_TPFLAGS_DEFAULT,
        .slots = (PyType_Slot[]){{Py_tp_new, finalizer_new},
                                 {Py_tp_dealloc, finalizer_dealloc},
                                 {0}},
};
