#include "daemon/runner/cuda/driver.h"

struct cuda_driver driver;

bool driver_load(struct error *err)
{
	static const struct import imports[] = {
#define X(function) IMPORT(driver, function),
	        DRIVER_FUNCTIONS(X)
#undef X
	};

	return library_load("libcuda.so.1", imports, ARRAY_LENGTH(imports), err);
}

/* The headers of CUDA 12.0 lack these codes, yet a newer driver returns them. */
enum { CALL_REQUIRES_NEWER_DRIVER = 36, CONTAINED = 226, TENSOR_MEMORY_LEAK = 721 };

static enum error_kind kind_of(int result)
{
	switch (result) {
	case CUDA_ERROR_OUT_OF_MEMORY:
		return ERR_OUT_OF_MEMORY;
	case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
	case CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE:
		return ERR_LIMIT;
	case CUDA_ERROR_INVALID_IMAGE:
	case CUDA_ERROR_NO_BINARY_FOR_GPU:
	case CUDA_ERROR_INVALID_SOURCE:
	case CUDA_ERROR_NOT_FOUND:
		return ERR_COMPILE;
	case CUDA_ERROR_NOT_SUPPORTED:
	case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
	case CALL_REQUIRES_NEWER_DRIVER:
		return ERR_UNSUPPORTED;
	case CUDA_ERROR_ILLEGAL_ADDRESS:
	case CUDA_ERROR_LAUNCH_TIMEOUT:
	case CUDA_ERROR_ASSERT:
	case CUDA_ERROR_HARDWARE_STACK_ERROR:
	case CUDA_ERROR_ILLEGAL_INSTRUCTION:
	case CUDA_ERROR_MISALIGNED_ADDRESS:
	case CUDA_ERROR_INVALID_ADDRESS_SPACE:
	case CUDA_ERROR_INVALID_PC:
	case CUDA_ERROR_LAUNCH_FAILED:
	case CONTAINED:
	case TENSOR_MEMORY_LEAK:
		return ERR_FAULT;
	default:
		return ERR_INTERNAL;
	}
}

bool cuda_ok(CUresult result, const char *doing, struct error *err)
{
	const char *name = NULL;
	const char *text = NULL;

	if (result == CUDA_SUCCESS)
		return true;
	driver.cuGetErrorName(result, &name);
	driver.cuGetErrorString(result, &text);
	name = name ? name : "unknown code";
	text = text ? text : "unknown error";
	if (kind_of(result) == ERR_FAULT)
		return error_set(err, ERR_FAULT, "the kernel crashed: %s (%s)", text, name);
	return error_set(err, kind_of(result), "cannot %s: %s (%s)", doing, text, name);
}
