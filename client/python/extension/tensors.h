/* DLPack: other libraries' tensors, and kept buffers as tensors for them. */
#pragma once

#include "client/python/extension/extension.h"

extern PyType_Spec mapping_spec;

PyObject *tensors_describe(PyObject *module, PyObject *capsule);
