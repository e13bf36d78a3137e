/* _gpud.Code: a kernel with its files read. */
#pragma once

#include "client/python/extension/extension.h"

extern PyType_Spec code_spec;
extern PyObject *code_type;

/* NULL for any other object. */
struct gpud_code *code_of(PyObject *object);
