/* Lays out an argument as a value of its declared type. A buffer in it becomes a binding. */
#pragma once

#include "daemon/prepare/bindings.h"

enum { MAX_VECTOR_ALIGNMENT = 16 };

/* Writes one element. For a var it also adds `place` to the patches. */
bool store_element(struct patches *patches, const struct number *number, struct var_reference var,
                   struct plan_patch place, void *element, struct error *err);

/* `at` is among the binder's values. */
bool store_value(const struct argument_binder *binder, const struct argument *argument,
                 const struct type *type, uint64_t at);
