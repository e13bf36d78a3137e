#include "daemon/runner/cuda/driver.h"

#include "daemon/ipc/toolkit.h"

#define LIBRARY "libcuda.so.1"
#define OLDEST "CUDA 12.0 (driver 525)"

struct cuda_driver driver;

bool driver_load_for_listing(struct error *err)
{
	static const struct import imports[] = {
	        IMPORT(driver, cuDeviceGet),        IMPORT(driver, cuDeviceGetAttribute),
	        IMPORT(driver, cuDeviceGetCount),   IMPORT(driver, cuDeviceGetName),
	        IMPORT(driver, cuDeviceGetUuid_v2), IMPORT(driver, cuDeviceTotalMem),
	        IMPORT(driver, cuDriverGetVersion), IMPORT(driver, cuGetErrorName),
	        IMPORT(driver, cuGetErrorString),   IMPORT(driver, cuInit),
	};

	return library_load(LIBRARY, imports, ARRAY_LENGTH(imports), err) ||
	       error_prefix(err, "gpud needs " OLDEST " or later, but ");
}

int driver_version(void)
{
	int version = 0;

	driver.cuDriverGetVersion(&version);
	return version;
}

/* Within a major version, a driver runs what a newer toolkit has compiled. That leaves out PTX,
 * which is why the compiler assembles it. */
static bool check_version(struct error *err)
{
	int major = driver_version() / 1000;
	int minor = driver_version() % 1000 / 10;
	int toolkit = toolkit_version();

	if (major < TOOLKIT_OLDEST)
		return error_set(err, ERR_UNSUPPORTED,
		                 "NVIDIA's driver is for CUDA %d.%d, but gpud needs " OLDEST
		                 " or later",
		                 major, minor);
	return major >= toolkit ||
	       error_set(
	               err, ERR_UNSUPPORTED,
	               "NVIDIA's driver is for CUDA %d.%d, and cannot run what the toolkit of CUDA "
	               "%d compiles; upgrade the driver, or give the daemon CUDA %d instead, by "
	               "CUDA_HOME or as NVIDIA's wheels",
	               major, minor, toolkit, major);
}

bool driver_load(struct error *err)
{
	static const struct import imports[] = {
#define X(function) IMPORT(driver, function),
	        DRIVER_FUNCTIONS(X)
#undef X
	};

	return check_version(err) && library_load(LIBRARY, imports, ARRAY_LENGTH(imports), err);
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
	if (result == CUDA_ERROR_DEVICE_UNAVAILABLE)
		return error_set(err, ERR_BUSY,
		                 "cannot %s: the card's compute mode admits no further process; "
		                 "nvidia-smi shows the mode, and who has the card",
		                 doing);
	driver.cuGetErrorName(result, &name);
	driver.cuGetErrorString(result, &text);
	name = name ? name : "unknown code";
	text = text ? text : "unknown error";
	if (kind_of(result) == ERR_FAULT)
		return error_set(err, ERR_FAULT, "the kernel crashed: %s (%s)", text, name);
	return error_set(err, kind_of(result), "cannot %s: %s (%s)", doing, text, name);
}
