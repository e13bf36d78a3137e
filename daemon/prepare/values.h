/* Lays out an argument as a value of its declared type. A buffer in it becomes a binding. */
#pragma once

#include "daemon/prepare/bindings.h"

enum { MAX_VECTOR_ALIGNMENT = 16 };

/* Writes a buffer's `fill` at `offset` in the plan's data, which is zeroed there. A var is also
 * added to the patches. */
bool store_fill(struct patches *patches, const struct buffer_spec *buffer, char *data,
                uint64_t offset, struct error *err);

/* `at` is among the binder's values. */
bool store_value(const struct argument_binder *binder, const struct argument *argument,
                 const struct type *type, uint64_t at);
