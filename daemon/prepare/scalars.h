/* Stores the arguments that have no parts: numbers, and references to buffers and objects.
 * `at` is among the binder's values. */
#pragma once

#include "daemon/prepare/bindings.h"

static inline bool has_items(const struct argument *argument)
{
	return argument->kind == ARGUMENT_LIST || argument->kind == ARGUMENT_STRUCT;
}

static inline bool is_object(const struct argument *argument)
{
	return argument->kind == ARGUMENT_TEXTURE || argument->kind == ARGUMENT_SURFACE ||
	       argument->kind == ARGUMENT_TENSOR_MAP;
}

/* Writes a buffer's `fill` at `offset` in the plan's data, which is zeroed there. A var is also
 * added to the patches. */
bool store_fill(struct patches *patches, const struct buffer_spec *buffer, char *data,
                uint64_t offset, struct error *err);

bool store_number(const struct argument_binder *binder, const struct argument *argument,
                  enum dtype dtype, uint64_t at);
/* The same where the kernel may expect a texture. The only number that can stand for one is 0, in
 * a launch that does not read it. */
bool store_handle(const struct argument_binder *binder, const struct argument *argument,
                  enum dtype dtype, uint64_t at);
/* A buffer or an object, in a place whose type does not say which. */
bool store_reference(const struct argument_binder *binder, const struct argument *argument,
                     uint64_t at);
/* Any of these. A struct may keep an address as an integer, and a texture always is one. */
bool store_scalar(const struct argument_binder *binder, const struct argument *argument,
                  const struct type *type, uint64_t at);
