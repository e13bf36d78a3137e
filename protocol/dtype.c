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

uint32_t integer_dtypes(size_t size)
{
	uint32_t found = 0;

	for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++)
		if (dtypes[dtype].size == size && dtypes[dtype].class != DTYPE_CLASS_FLOAT)
			found |= BIT(dtype);
	return found;
}
