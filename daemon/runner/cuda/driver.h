/* The CUDA driver, loaded at run time. */
#pragma once

#include <cuda.h>

#include "base/library.h"

/* Newer headers give these names to versions that the oldest driver lacks. */
#undef cuEventElapsedTime
/* NOLINTBEGIN(readability-redundant-declaration): only older headers have them */
CUresult CUDAAPI cuCtxCreate_v2(CUcontext *pctx, unsigned flags, CUdevice dev);
CUresult CUDAAPI cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd);
/* NOLINTEND(readability-redundant-declaration) */

/* The driver of CUDA 12.0 must have each of these; tests/daemon/test_old_cuda.py checks that. */
#define DRIVER_FUNCTIONS(X)                            \
	X(cuArray3DCreate)                             \
	X(cuArrayDestroy)                              \
	X(cuCtxCreate_v2)                              \
	X(cuCtxDestroy)                                \
	X(cuCtxPopCurrent)                             \
	X(cuCtxSetCurrent)                             \
	X(cuCtxSetLimit)                               \
	X(cuDeviceGet)                                 \
	X(cuDeviceGetAttribute)                        \
	X(cuDeviceGetCount)                            \
	X(cuDeviceGetName)                             \
	X(cuDeviceGetUuid_v2)                          \
	X(cuDevicePrimaryCtxRetain)                    \
	X(cuDeviceTotalMem)                            \
	X(cuDriverGetVersion)                          \
	X(cuEventCreate)                               \
	X(cuEventElapsedTime)                          \
	X(cuEventQuery)                                \
	X(cuEventRecord)                               \
	X(cuEventSynchronize)                          \
	X(cuFuncGetAttribute)                          \
	X(cuFuncSetAttribute)                          \
	X(cuGetErrorName)                              \
	X(cuGetErrorString)                            \
	X(cuGraphAddKernelNode)                        \
	X(cuGraphCreate)                               \
	X(cuGraphDestroy)                              \
	X(cuGraphExecDestroy)                          \
	X(cuGraphExecKernelNodeSetParams)              \
	X(cuGraphExecUpdate)                           \
	X(cuGraphInstantiateWithFlags)                 \
	X(cuGraphLaunch)                               \
	X(cuInit)                                      \
	X(cuLaunchHostFunc)                            \
	X(cuLaunchKernelEx)                            \
	X(cuMemAddressFree)                            \
	X(cuMemAddressReserve)                         \
	X(cuMemAlloc)                                  \
	X(cuMemCreate)                                 \
	X(cuMemExportToShareableHandle)                \
	X(cuMemFree)                                   \
	X(cuMemFreeHost)                               \
	X(cuMemGetAllocationGranularity)               \
	X(cuMemGetAllocationPropertiesFromHandle)      \
	X(cuMemHostAlloc)                              \
	X(cuMemHostGetDevicePointer)                   \
	X(cuMemHostRegister)                           \
	X(cuMemHostUnregister)                         \
	X(cuMemImportFromShareableHandle)              \
	X(cuMemMap)                                    \
	X(cuMemRelease)                                \
	X(cuMemRetainAllocationHandle)                 \
	X(cuMemSetAccess)                              \
	X(cuMemUnmap)                                  \
	X(cuMemcpy2DAsync)                             \
	X(cuMemcpy3DAsync)                             \
	X(cuMemcpyDtoDAsync)                           \
	X(cuMemcpyDtoHAsync)                           \
	X(cuMemcpyHtoDAsync)                           \
	X(cuMemsetD32Async)                            \
	X(cuModuleGetFunction)                         \
	X(cuModuleGetGlobal)                           \
	X(cuModuleLoadData)                            \
	X(cuModuleUnload)                              \
	X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
	X(cuStreamBeginCapture)                        \
	X(cuStreamCreate)                              \
	X(cuStreamEndCapture)                          \
	X(cuStreamQuery)                               \
	X(cuStreamSynchronize)                         \
	X(cuStreamWriteValue32)                        \
	X(cuSurfObjectCreate)                          \
	X(cuSurfObjectDestroy)                         \
	X(cuTensorMapEncodeTiled)                      \
	X(cuTexObjectCreate)                           \
	X(cuTexObjectDestroy)

struct cuda_driver {
#define X(function) IMPORTED(function);
	DRIVER_FUNCTIONS(X)
#undef X
};

extern struct cuda_driver driver;

/* Loads only what it takes to list the devices, which a driver that is too old can still do.
 * Fails with ERR_UNSUPPORTED if there is no driver. */
bool driver_load_for_listing(struct error *err);
/* Then loads the rest, unless the driver is too old for gpud or for the toolkit. */
bool driver_load(struct error *err);
/* The newest CUDA that it supports, such as 12020 for 12.2. */
int driver_version(void);

/* `doing` completes "cannot ...". */
bool cuda_ok(CUresult result, const char *doing, struct error *err);
