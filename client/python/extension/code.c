#include "client/python/extension/code.h"

#include "client/python/extension/hooks.h"

struct code {
	PyObject_HEAD struct gpud_code *code;
};

PyObject *code_type;

struct gpud_code *code_of(PyObject *object)
{
	return Py_IS_TYPE(object, (PyTypeObject *)code_type) ? ((struct code *)object)->code : NULL;
}

static PyObject *code_new(PyTypeObject *type, PyObject *args, UNUSED PyObject *keywords)
{
	struct gpud_reply *failure;
	const char *kernel;

	if (!PyArg_ParseTuple(args, "y", &kernel))
		return NULL;

	OWNED PyObject *self = PyType_GenericAlloc(type, 0);
	if (!self)
		return NULL;

	PyThreadState *thread = PyEval_SaveThread();
	((struct code *)self)->code = gpud_code_create(kernel, &failure);
	PyEval_RestoreThread(thread);
	return failure ? raise_failure(failure) : give_away(&self);
}

static void code_dealloc(PyObject *self)
{
	gpud_code_free(code_of(self));
	free_instance(self);
}

static PyObject *code_json(PyObject *self, UNUSED PyObject *unused)
{
	char *text = gpud_code_json(code_of(self));
	PyObject *string = PyUnicode_FromString(text);

	free(text);
	return string;
}

PyType_Spec code_spec = {
        "gpud._gpud.Code",
        sizeof(struct code),
        .flags = Py_TPFLAGS_DEFAULT,
        .slots = (PyType_Slot[]){{Py_tp_new, code_new},
                                 {Py_tp_dealloc, code_dealloc},
                                 {Py_tp_methods,
                                  (PyMethodDef[]){{"json", code_json, METH_NOARGS, NULL}, {0}}},
                                 {0}},
};
