/* The memory that the driver sets aside for kernels' own use. */
#include <inttypes.h>

#include "daemon/runner/cuda/context.h"

enum { DEFAULT_STACK_BYTES = 1024 };

static bool set_limit(CUlimit limit, uint64_t bytes, const char *what, struct error *err)
{
	CUresult result = driver.cuCtxSetLimit(limit, bytes);

	if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_INVALID_VALUE)
		return error_set(err, ERR_OUT_OF_MEMORY,
		                 "the device has no room for %" PRIu64 " %s", bytes, what);
	return cuda_ok(result, "set a limit", err);
}

bool cuda_size_heap(UNUSED struct context *context, uint64_t bytes, struct error *err)
{
	return set_limit(CU_LIMIT_MALLOC_HEAP_SIZE, bytes, "`heap_bytes`", err);
}

bool cuda_size_stack(UNUSED struct context *context, uint64_t bytes, struct error *err)
{
	return set_limit(CU_LIMIT_STACK_SIZE, bytes ?: DEFAULT_STACK_BYTES,
	                 "`stack_bytes` for each thread that it can hold", err);
}
