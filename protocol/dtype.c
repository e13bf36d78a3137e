#include "protocol/dtype.h"

const char *const dtype_names[DTYPE_COUNT] = {
#define DTYPE(id, name, ...) name,
#include "protocol/dtypes.def"
#undef DTYPE
};

static const struct {
	size_t size;
	enum dtype_class class;
} dtypes[] = {
#define DTYPE(id, name, size, class) {size, DTYPE_CLASS_##class},
#include "protocol/dtypes.def"
#undef DTYPE
};

size_t dtype_size(enum dtype dtype)
{
	return dtypes[dtype].size;
}

enum dtype_class dtype_class(enum dtype dtype)
{
	return dtypes[dtype].class;
}

enum dtype dtype_part(enum dtype dtype)
{
	return dtype == DTYPE_COMPLEX64    ? DTYPE_FLOAT32
	       : dtype == DTYPE_COMPLEX128 ? DTYPE_FLOAT64
	                                   : dtype;
}

bool dtype_is_integer(enum dtype dtype)
{
	return dtypes[dtype].class < DTYPE_CLASS_FLOAT;
}

bool dtype_is_float8(enum dtype dtype)
{
	return FLOAT8_DTYPES & BIT(dtype);
}

uint32_t integer_dtypes(size_t size)
{
	uint32_t found = 0;

	for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
		if (dtypes[dtype].size == size && dtype_is_integer(dtype))
			found |= BIT(dtype);
	return found;
}
