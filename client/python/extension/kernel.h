/* _gpud.Kernel: makes a job of a call, and runs or queues it. */
#pragma once

#include "client/python/extension/extension.h"

extern PyType_Spec kernel_spec;
