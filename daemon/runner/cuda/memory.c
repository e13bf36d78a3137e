/* Memory of every kind. It all belongs to the primary context, which is never renewed. */
#include <stdlib.h>

#include "daemon/runner/cuda/context.h"

/* Wider than a signed 32-bit index reaches in floats. It is no power of two, so that an unsigned
 * index that wraps does not land in the next block either. */
#define GAP_BYTES (13 * GIB)

static CUmemAllocationProp on_device(CUdevice device)
{
	return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
	                             .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

void cuda_find_page_size(struct cuda_context *cuda)
{
	CUmemAllocationProp properties = on_device(cuda->device);
	size_t page_size = SLICE_ALIGNMENT;
	int can_map = 0;

	driver.cuDeviceGetAttribute(
	        &can_map, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, cuda->device);
	cuda->can_map = can_map && driver.cuMemGetAllocationGranularity(
	                                   &page_size, &properties,
	                                   CU_MEM_ALLOC_GRANULARITY_MINIMUM) == CUDA_SUCCESS;
	cuda->base.page_size = page_size;
}

/* The mapping keeps the memory alive. */
static CUresult map(CUdevice device, CUdeviceptr address, uint64_t size)
{
	CUmemAllocationProp properties = on_device(device);
	CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
	CUmemGenericAllocationHandle handle;
	CUresult result = driver.cuMemCreate(&handle, size, &properties, 0);

	if (result != CUDA_SUCCESS)
		return result;
	result = driver.cuMemMap(address, size, 0, handle, 0);
	driver.cuMemRelease(handle);
	if (result != CUDA_SUCCESS)
		return result;
	result = driver.cuMemSetAccess(address, size, &access, 1);
	if (result != CUDA_SUCCESS)
		driver.cuMemUnmap(address, size);
	return result;
}

static CUresult map_apart(CUdevice device, struct cuda_memory *memory)
{
	uint64_t span = memory->base.size + 2 * GAP_BYTES;
	CUdeviceptr start;
	CUresult result = driver.cuMemAddressReserve(&start, span, 0, 0, 0);

	if (result != CUDA_SUCCESS)
		return result;
	memory->address = start + GAP_BYTES;
	result = map(device, memory->address, memory->base.size);
	if (result != CUDA_SUCCESS)
		driver.cuMemAddressFree(start, span);
	return result;
}

static CUresult obtain(const struct cuda_context *cuda, struct cuda_memory *memory)
{
	switch (memory->origin) {
	case ORIGIN_DEVICE:
		return driver.cuMemAlloc(&memory->address, memory->base.size);
	case ORIGIN_APART:
		return map_apart(cuda->device, memory);
	default:
		return driver.cuMemHostAlloc(&memory->base.host, memory->base.size,
		                             CU_MEMHOSTALLOC_PORTABLE);
	}
}

struct memory *cuda_allocate(struct context *context, enum memory_kind kind, uint64_t size,
                             struct error *err)
{
	const struct cuda_context *cuda = cuda_context(context);
	struct cuda_memory *memory = allocate(sizeof(*memory));

	memory->base.size = size;
	memory->origin = kind == MEMORY_HOST                       ? ORIGIN_HOST
	                 : kind == MEMORY_DEVICE || !cuda->can_map ? ORIGIN_DEVICE
	                                                           : ORIGIN_APART;
	driver.cuCtxSetCurrent(cuda->primary);
	CUresult result = obtain(cuda, memory);
	driver.cuCtxSetCurrent(cuda->current);
	if (cuda_ok(result, "allocate memory", err))
		return &memory->base;
	free(memory);
	return NULL;
}

struct memory *cuda_import(struct context *context, void *pages, uint64_t size, bool writable)
{
	const struct cuda_context *cuda = cuda_context(context);
	unsigned flags =
	        CU_MEMHOSTREGISTER_PORTABLE | (writable ? 0 : CU_MEMHOSTREGISTER_READ_ONLY);

	driver.cuCtxSetCurrent(cuda->primary);
	CUresult result = driver.cuMemHostRegister(pages, size, flags);
	driver.cuCtxSetCurrent(cuda->current);
	if (result != CUDA_SUCCESS)
		return NULL;

	struct cuda_memory *memory = allocate(sizeof(*memory));
	*memory = (struct cuda_memory){{size, pages}, .origin = ORIGIN_IMPORTED};
	return &memory->base;
}

void cuda_free(struct context *context, struct memory *base)
{
	const struct cuda_context *cuda = cuda_context(context);
	struct cuda_memory *memory = (struct cuda_memory *)base;

	driver.cuCtxSetCurrent(cuda->primary);
	switch (memory->origin) {
	case ORIGIN_DEVICE:
		driver.cuMemFree(memory->address);
		break;
	case ORIGIN_APART:
		driver.cuMemUnmap(memory->address, base->size);
		driver.cuMemAddressFree(memory->address - GAP_BYTES, base->size + 2 * GAP_BYTES);
		break;
	case ORIGIN_HOST:
		driver.cuMemFreeHost(base->host);
		break;
	case ORIGIN_IMPORTED:
		driver.cuMemHostUnregister(base->host);
		break;
	}
	driver.cuCtxSetCurrent(cuda->current);
	free(memory);
}
