/* The module gpud._gpud. */
#include <Python.h>

#include "gpud.h"

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
	return PyUnicode_FromString(gpud_version());
}

static PyMethodDef methods[] = {
	{"version", version, METH_NOARGS, "The version of gpud."},
	{0},
};

static struct PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "gpud._gpud",
	.m_methods = methods,
};

PyMODINIT_FUNC PyInit__gpud(void);

PyMODINIT_FUNC PyInit__gpud(void)
{
	return PyModuleDef_Init(&definition);
}
