/* _gpud.Finalizer: calls a built-in function when it is freed. weakref.finalize() runs Python code
 * for that, in which a Ctrl-C is swallowed and the call is lost. */
#pragma once

#include "client/python/extension/extension.h"

extern PyType_Spec finalizer_spec;
