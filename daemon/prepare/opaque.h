/* Lays out an argument for a type whose members are unknown. The argument then carries its own
 * types, and gets the natural layout: that which CUDA C would give it. */
#pragma once

#include "daemon/prepare/bindings.h"

struct extent {
	uint64_t size;
	uint64_t align;
};

/* Whether every number in the argument says that it has one of these dtypes. */
bool is_typed(const struct argument *argument, uint32_t dtypes);
bool is_tensor_map(const struct type *type);

/* For an argument anywhere inside `holder`. A typed list is a vector. */
struct extent natural_extent(const struct argument *argument, const struct type *holder);
/* For an argument that is all of `type`. */
uint64_t natural_size(const struct argument *argument, const struct type *type);
bool store_natural(const struct argument_binder *binder, const struct argument *argument,
                   const struct type *whole, uint64_t at);

/* Checks the argument's types and size first. */
bool store_opaque(const struct argument_binder *binder, const struct argument *argument,
                  const struct type *type, uint64_t at);
