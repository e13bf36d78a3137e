/* _gpud.Kernel: makes a job of a call, and runs or queues it. */
#pragma once

#include "client/python/extension/extension.h"

extern PyType_Spec kernel_spec;

/* Adds the call's argument at that position to a job's buffers, and returns its name. */
PyObject *kernel_add_buffer(PyObject *buffers, PyObject *value, Py_ssize_t position);
