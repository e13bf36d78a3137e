/* A stand-in for libcuda.so.1 with one card, whose memory is the host's and whose kernels do
 * nothing. These variables describe it:
 *   QUIRKS_DRIVER      its version of CUDA, such as 12020
 *   QUIRKS_UUID        two hexadecimal digits, for every byte of it
 *   QUIRKS_TARGET      its compute capability, such as 90
 *   QUIRKS_EXCLUSIVE   if set, it admits one process: the one that has an abstract socket so named
 *   QUIRKS_NODE        a file that cuInit() must be able to open
 *   QUIRKS_INIT        what cuInit() returns
 *   QUIRKS_LAUNCH      what a launch returns */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/runner/cuda/driver.h"

/* NOLINTBEGIN(performance-no-int-to-ptr, readability-inconsistent-declaration-parameter-name) */

static int setting(const char *name)
{
	return (int)strtol(getenv(name) ?: "0", NULL, 10);
}

CUresult cuDriverGetVersion(int *version)
{
	*version = setting("QUIRKS_DRIVER");
	return CUDA_SUCCESS;
}

CUresult cuInit(UNUSED unsigned flags)
{
	const char *node = getenv("QUIRKS_NODE");

	return node && open(node, O_RDWR) < 0 ? CUDA_ERROR_NO_DEVICE : setting("QUIRKS_INIT");
}

CUresult cuGetErrorName(CUresult result, const char **name)
{
	static char text[32];

	snprintf(text, sizeof(text), "code %d", result);
	*name = text;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	*count = 1;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = ordinal;
	return ordinal ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, UNUSED CUdevice device)
{
	memset(uuid, (int)strtol(getenv("QUIRKS_UUID") ?: "0", NULL, 16), sizeof(*uuid));
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, UNUSED CUdevice device)
{
	snprintf(name, size, "Stand-in");
	return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, UNUSED CUdevice device)
{
	*bytes = GIB;
	return CUDA_SUCCESS;
}

static int attribute(CUdevice_attribute which)
{
	switch (which) {
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
		return setting("QUIRKS_TARGET") / 10;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
		return setting("QUIRKS_TARGET") % 10;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
		return getenv("QUIRKS_EXCLUSIVE") ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : 0;
	case CU_DEVICE_ATTRIBUTE_INTEGRATED:
	case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
		return 0;
	case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
		return 32;
	case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
	case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
		return 48 * 1024;
	default:
		return 1024;
	}
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, UNUSED CUdevice device)
{
	*value = attribute(which);
	return CUDA_SUCCESS;
}

/* Like a context, the socket's name is free again once its process has gone. */
CUresult cuDevicePrimaryCtxRetain(UNUSED CUcontext *context, UNUSED CUdevice device)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	const char *name = getenv("QUIRKS_EXCLUSIVE");

	if (!name)
		return CUDA_SUCCESS;
	snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "%s", name);
	return bind(socket(AF_UNIX, SOCK_SEQPACKET, 0), (struct sockaddr *)&address,
	            sizeof(address))
	               ? CUDA_ERROR_DEVICE_UNAVAILABLE
	               : CUDA_SUCCESS;
}

/* Mapped, so that the leak checker does not count what is never freed. */
CUresult cuMemHostAlloc(void **memory, size_t size, UNUSED unsigned flags)
{
	*memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
	return cuMemHostAlloc((void **)address, size, 0);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, UNUSED unsigned flags)
{
	*address = (CUdeviceptr)memory;
	return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, UNUSED CUstream stream)
{
	memcpy((void *)to, (void *)from, size);
	return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
	return cuMemcpyDtoDAsync(to, (CUdeviceptr)from, size, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
	return cuMemcpyDtoDAsync((CUdeviceptr)to, from, size, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned word, size_t count, UNUSED CUstream stream)
{
	for (size_t i = 0; i < count; i++)
		((uint32_t *)to)[i] = word;
	return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t count, UNUSED CUstream stream)
{
	memset((void *)to, byte, count);
	return CUDA_SUCCESS;
}

/* Not every toolkit has their header. */
CUresult cuProfilerStart(void);
CUresult cuProfilerStop(void);

CUresult cuProfilerStart(void)
{
	return CUDA_SUCCESS;
}

CUresult cuProfilerStop(void)
{
	return CUDA_SUCCESS;
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr to, cuuint32_t word,
                              UNUSED unsigned flags)
{
	return cuMemsetD32Async(to, word, 1, stream);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, UNUSED CUfunction function)
{
	*value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0;
	return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(UNUSED const CUlaunchConfig *config, UNUSED CUfunction function,
                          UNUSED void **parameters, UNUSED void **extra)
{
	return setting("QUIRKS_LAUNCH");
}

/* NOLINTEND(performance-no-int-to-ptr, readability-inconsistent-declaration-parameter-name) */
