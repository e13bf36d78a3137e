/* Lays out an argument as a value of its declared type. A buffer in it becomes a binding. */
#pragma once

#include "daemon/prepare/bindings.h"

/* `at` is among the binder's values. */
bool store_value(const struct argument_binder *binder, const struct argument *argument,
                 const struct type *type, uint64_t at);
