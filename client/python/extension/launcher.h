/* The warm call of a Triton kernel. It sums up the arguments in a key that tells apart all that
 * Triton specializes on. If an earlier call has left a recipe for that key, it follows it. Any
 * other call goes to the subclass in gpud/triton/kernel.py, which asks Triton and leaves one. */
#pragma once

#include "client/python/extension/extension.h"

extern PyType_Spec launcher_spec;
