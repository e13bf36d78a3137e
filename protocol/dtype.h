/* The types of buffer elements. */
#pragma once

#include "base/base.h"

enum dtype {
#define DTYPE(id, ...) DTYPE_##id,
#include "protocol/dtypes.def"
#undef DTYPE
	DTYPE_COUNT
};

enum dtype_class {
	DTYPE_CLASS_BOOL,
	DTYPE_CLASS_SIGNED,
	DTYPE_CLASS_UNSIGNED,
	DTYPE_CLASS_FLOAT,
	DTYPE_CLASS_COMPLEX,
};

enum { MAX_DTYPE_SIZE = 16 };

#define FLOAT8_DTYPES (BIT(DTYPE_FLOAT8_E4M3FN) | BIT(DTYPE_FLOAT8_E5M2))

extern const char *const dtype_names[DTYPE_COUNT];

size_t dtype_size(enum dtype dtype);
enum dtype_class dtype_class(enum dtype dtype);
/* A complex element is a real and an imaginary part of this dtype. Any other is its own part. */
enum dtype dtype_part(enum dtype dtype);
/* Counts bool as one. */
bool dtype_is_integer(enum dtype dtype);
bool dtype_is_float8(enum dtype dtype);
/* A bit for each integer dtype of this size. */
uint32_t integer_dtypes(size_t size);
