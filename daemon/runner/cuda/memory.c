/* Memory of every kind. It all belongs to the primary context, which is never renewed. */
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/runner/cuda/context.h"

/* Wider than a signed 32-bit index reaches in floats. It is no power of two, so that an unsigned
 * index that wraps does not land in the next block either. */
#define GAP_BYTES (13 * GIB)
/* There may be thousands of those that others have shared, and no write can harm them. */
#define ADOPTED_GAP_BYTES (998 * MIB)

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
	cuda->base.maps_apart = cuda->base.sets_apart =
	        can_map && driver.cuMemGetAllocationGranularity(&page_size, &properties,
	                                                        CU_MEM_ALLOC_GRANULARITY_MINIMUM) ==
	                           CUDA_SUCCESS;
	cuda->base.page_size = page_size;
}

/* A mapping keeps its memory alive. */
static CUresult map_at(CUdevice device, CUmemGenericAllocationHandle handle, CUdeviceptr address,
                       const struct cuda_memory *memory)
{
	CUmemAccessDesc access = {on_device(device).location,
	                          memory->is_readonly ? CU_MEM_ACCESS_FLAGS_PROT_READ
	                                              : CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
	CUresult result = driver.cuMemMap(address, memory->base.size, 0, handle, 0);

	if (result != CUDA_SUCCESS)
		return result;
	result = driver.cuMemSetAccess(address, memory->base.size, &access, 1);
	if (result != CUDA_SUCCESS)
		driver.cuMemUnmap(address, memory->base.size);
	return result;
}

static CUresult map_apart(CUdevice device, CUmemGenericAllocationHandle handle,
                          struct cuda_memory *memory)
{
	uint64_t span = memory->base.size + 2 * memory->gap_bytes;
	CUdeviceptr start;
	CUresult result = driver.cuMemAddressReserve(&start, span, 0, 0, 0);

	if (result != CUDA_SUCCESS)
		return result;
	memory->address = start + memory->gap_bytes;
	result = map_at(device, handle, memory->address, memory);
	if (result != CUDA_SUCCESS)
		driver.cuMemAddressFree(start, span);
	return result;
}

static void unmap_apart(const struct cuda_memory *memory)
{
	driver.cuMemUnmap(memory->address, memory->base.size);
	driver.cuMemAddressFree(memory->address - memory->gap_bytes,
	                        memory->base.size + 2 * memory->gap_bytes);
}

/* One copy reaches rows only if they lie side by side. Kernels never get those addresses. */
static CUresult map_row(struct cuda_context *cuda, CUmemGenericAllocationHandle handle,
                        struct cuda_memory *memory)
{
	uint64_t size = memory->base.size;
	CUresult result =
	        cuda->rows ? CUDA_SUCCESS
	                   : driver.cuMemAddressReserve(&cuda->rows, MAX_ROWS * size, 0, 0, 0);

	if (result == CUDA_SUCCESS)
		result = map_at(cuda->device, handle, cuda->rows + cuda->n_rows * size, memory);
	if (result == CUDA_SUCCESS)
		memory->row = cuda->rows + cuda->n_rows++ * size;
	else
		unmap_apart(memory);
	return result;
}

static CUresult create_apart(struct cuda_context *cuda, enum memory_kind kind,
                             struct cuda_memory *memory)
{
	CUmemAllocationProp properties = on_device(cuda->device);
	CUmemGenericAllocationHandle handle;

	if (kind == MEMORY_SHARED)
		properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

	CUresult result = driver.cuMemCreate(&handle, memory->base.size, &properties, 0);
	if (result != CUDA_SUCCESS)
		return result;
	memory->gap_bytes = GAP_BYTES;
	result = map_apart(cuda->device, handle, memory);
	if (result == CUDA_SUCCESS && kind == MEMORY_ROW)
		result = map_row(cuda, handle, memory);
	driver.cuMemRelease(handle);
	return result;
}

static CUresult obtain(struct cuda_context *cuda, enum memory_kind kind, struct cuda_memory *memory)
{
	if (kind == MEMORY_HOST) {
		CUresult result = driver.cuMemHostAlloc(&memory->base.host, memory->base.size,
		                                        CU_MEMHOSTALLOC_PORTABLE);

		memory->origin = ORIGIN_HOST;
		memory->address = (uintptr_t)memory->base.host;
		return result;
	}
	if (kind == MEMORY_DEVICE || !cuda->base.sets_apart)
		return driver.cuMemAlloc(&memory->address, memory->base.size);
	memory->origin = ORIGIN_MAPPED;
	return create_apart(cuda, kind, memory);
}

struct memory *cuda_allocate(struct context *context, enum memory_kind kind, uint64_t size,
                             struct error *err)
{
	struct cuda_context *cuda = cuda_context(context);
	struct cuda_memory memory = {.base.size = size};

	if (kind == MEMORY_SHARED && !context->sets_apart) {
		error_format(err, ERR_UNSUPPORTED,
		             "this device cannot keep read-only buffers, nor export any");
		return NULL;
	}
	driver.cuCtxSetCurrent(cuda->primary);
	CUresult result = obtain(cuda, kind, &memory);
	driver.cuCtxSetCurrent(cuda->current);
	return cuda_ok(result, "allocate memory", err)
	               ? memcpy(allocate(sizeof(memory)), &memory, sizeof(memory))
	               : NULL;
}

/* Uses up the handle. */
static struct memory *map_readonly(const struct cuda_context *cuda,
                                   CUmemGenericAllocationHandle handle, uint64_t size,
                                   uint64_t gap_bytes, struct error *err)
{
	struct cuda_memory memory = {.base.size = size,
	                             .origin = ORIGIN_MAPPED,
	                             .gap_bytes = gap_bytes,
	                             .is_readonly = true};
	CUresult result = map_apart(cuda->device, handle, &memory);

	driver.cuMemRelease(handle);
	return cuda_ok(result, "map a read-only buffer", err)
	               ? memcpy(allocate(sizeof(memory)), &memory, sizeof(memory))
	               : NULL;
}

static CUresult retain(const struct cuda_memory *memory, CUmemGenericAllocationHandle *handle)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver wants it so */
	return driver.cuMemRetainAllocationHandle(handle, (void *)memory->address);
}

struct memory *cuda_protect(struct context *context, struct memory *base)
{
	struct cuda_memory *memory = (struct cuda_memory *)base;
	CUmemGenericAllocationHandle handle;
	struct error ignored;

	if (memory->is_readonly)
		return base;
	if (!memory->protected && memory->origin == ORIGIN_MAPPED &&
	    retain(memory, &handle) == CUDA_SUCCESS)
		memory->protected = map_readonly(cuda_context(context), handle, base->size,
		                                 GAP_BYTES, &ignored);
	return memory->protected;
}

int cuda_share(UNUSED struct context *context, struct memory *base, struct error *err)
{
	CUmemGenericAllocationHandle handle;
	CUresult result = retain((struct cuda_memory *)base, &handle);
	int fd = -1;

	if (result == CUDA_SUCCESS) {
		result = driver.cuMemExportToShareableHandle(
		        &fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
		driver.cuMemRelease(handle);
	}
	return cuda_ok(result, "share a kept buffer", err) ? fd : -1;
}

static CUresult import_handle(int fd, CUmemGenericAllocationHandle *handle)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a descriptor as a pointer */
	void *shareable = (void *)(intptr_t)fd;

	return driver.cuMemImportFromShareableHandle(handle, shareable,
	                                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}

struct memory *cuda_adopt(struct context *context, int fd, uint64_t size, struct error *err)
{
	CUmemGenericAllocationHandle handle;

	return cuda_ok(import_handle(fd, &handle), "map a read-only buffer", err)
	               ? map_readonly(cuda_context(context), handle, size, ADOPTED_GAP_BYTES, err)
	               : NULL;
}

static bool map_borrowed(const struct cuda_context *cuda, CUmemGenericAllocationHandle handle,
                         struct cuda_memory *memory, struct error *err)
{
	CUmemAllocationProp properties;

	if (driver.cuMemGetAllocationPropertiesFromHandle(&properties, handle) != CUDA_SUCCESS ||
	    properties.location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
	    properties.location.id != cuda->device)
		return error_set(err, ERR_INVALID,
		                 "the region's memory is not on the device that `attach` named");
	return map_apart(cuda->device, handle, memory) == CUDA_SUCCESS ||
	       error_set(err, ERR_INVALID,
	                 "cannot map the region as %" PRIu64
	                 " bytes; `bytes` must be the size that cuMemCreate() was given",
	                 memory->base.size);
}

/* Whatever the driver says of a client's descriptor, our own context is still sound. */
struct memory *cuda_borrow(struct context *context, int fd, uint64_t size, struct error *err)
{
	struct cuda_memory memory = {
	        .base.size = size, .origin = ORIGIN_MAPPED, .gap_bytes = GAP_BYTES};
	CUmemGenericAllocationHandle handle;

	if (import_handle(fd, &handle) != CUDA_SUCCESS) {
		error_format(err, ERR_INVALID,
		             "the region's descriptor is not one that "
		             "cuMemExportToShareableHandle() gave for this device");
		return NULL;
	}

	bool ok = map_borrowed(cuda_context(context), handle, &memory, err);
	driver.cuMemRelease(handle);
	return ok ? memcpy(allocate(sizeof(memory)), &memory, sizeof(memory)) : NULL;
}

struct memory *cuda_import(struct context *context, void *pages, uint64_t size, bool writable)
{
	const struct cuda_context *cuda = cuda_context(context);
	unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
	                 (writable ? 0 : CU_MEMHOSTREGISTER_READ_ONLY);

	driver.cuCtxSetCurrent(cuda->primary);
	CUresult result = driver.cuMemHostRegister(pages, size, flags);
	CUdeviceptr address = 0;
	if (result == CUDA_SUCCESS)
		driver.cuMemHostGetDevicePointer(&address, pages, 0);
	driver.cuCtxSetCurrent(cuda->current);
	if (result != CUDA_SUCCESS)
		return NULL;

	struct cuda_memory *memory = allocate(sizeof(*memory));
	*memory = (struct cuda_memory){{size, pages}, address, .origin = ORIGIN_IMPORTED};
	return &memory->base;
}

void cuda_free(struct context *context, struct memory *base)
{
	struct cuda_context *cuda = cuda_context(context);
	struct cuda_memory *memory = (struct cuda_memory *)base;

	if (memory->protected)
		cuda_free(context, memory->protected);
	driver.cuCtxSetCurrent(cuda->primary);
	if (memory->row) {
		driver.cuMemUnmap(memory->row, base->size);
		cuda->n_rows--;
	}
	switch (memory->origin) {
	case ORIGIN_DEVICE:
		driver.cuMemFree(memory->address);
		break;
	case ORIGIN_MAPPED:
		unmap_apart(memory);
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
