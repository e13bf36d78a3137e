#include "client/lib/cuda_arrays.h"

#include <cuda.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "base/library.h"
#include "client/lib/cuda_strided.h"

enum { BLOCK_THREADS = 256, MAX_BLOCKS = 65536 };

#define DRIVER_FUNCTIONS(X)               \
	X(cuCtxPopCurrent)                \
	X(cuCtxPushCurrent)               \
	X(cuCtxSynchronize)               \
	X(cuDeviceGet)                    \
	X(cuDeviceGetCount)               \
	X(cuDeviceGetName)                \
	X(cuDeviceGetUuid_v2)             \
	X(cuDevicePrimaryCtxRetain)       \
	X(cuEventCreate)                  \
	X(cuEventRecord)                  \
	X(cuGetErrorString)               \
	X(cuInit)                         \
	X(cuLaunchKernel)                 \
	X(cuMemAddressFree)               \
	X(cuMemAddressReserve)            \
	X(cuMemCreate)                    \
	X(cuMemExportToShareableHandle)   \
	X(cuMemGetAllocationGranularity)  \
	X(cuMemImportFromShareableHandle) \
	X(cuMemMap)                       \
	X(cuMemRelease)                   \
	X(cuMemSetAccess)                 \
	X(cuMemUnmap)                     \
	X(cuMemcpyDtoDAsync)              \
	X(cuModuleGetFunction)            \
	X(cuModuleLoadData)               \
	X(cuPointerGetAttribute)          \
	X(cuStreamCreate)                 \
	X(cuStreamSynchronize)            \
	X(cuStreamWaitEvent)

/* Everything here lasts until the process ends. */
struct local_device {
	CUdevice handle;
	char uuid[UUID_TEXT_SIZE];

	pthread_mutex_t lock; /* for making what follows, each on first use, and for using `mark` */
	CUcontext context;
	CUstream stream;
	CUevent mark;
	CUfunction copy_strided;
};

static struct {
#define X(function) IMPORTED(function);
	DRIVER_FUNCTIONS(X)
#undef X
} driver;

static struct local_device *devices;
static int n_devices;
static bool is_usable;
static struct error why_unusable;

/* `doing` completes "cannot ...". */
static bool succeeded(CUresult result, const char *doing, struct error *err)
{
	enum error_kind kind = ERR_INTERNAL;
	const char *text = NULL;

	if (result == CUDA_SUCCESS)
		return true;
	if (result == CUDA_ERROR_OUT_OF_MEMORY)
		kind = ERR_OUT_OF_MEMORY;
	if (result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_NO_DEVICE)
		kind = ERR_UNSUPPORTED;
	driver.cuGetErrorString(result, &text);
	return error_set(err, kind, "this process cannot %s: %s (CUDA error %d)", doing,
	                 text ? text : "unknown error", (int)result);
}

static bool load_driver(struct error *err)
{
#define X(function) IMPORT(driver, function),
	const struct import imports[] = {DRIVER_FUNCTIONS(X)};
#undef X

	if (!library_load("libcuda.so.1", imports, ARRAY_LENGTH(imports), err))
		return error_prefix(err, "arrays on a GPU need CUDA's driver: ");
	return succeeded(driver.cuInit(0), "start CUDA", err);
}

static bool describe(struct local_device *device, int ordinal, struct error *err)
{
	char name[256] = "";
	CUuuid uuid;

	if (!succeeded(driver.cuDeviceGet(&device->handle, ordinal), "find a device", err) ||
	    !succeeded(driver.cuDeviceGetUuid_v2(&uuid, device->handle), "read a UUID", err) ||
	    !succeeded(driver.cuDeviceGetName(name, sizeof(name) - 1, device->handle),
	               "read a device's name", err))
		return false;
	uuid_spell(device_kind_of_cuda_name(name), (uint8_t *)uuid.bytes, device->uuid);
	pthread_mutex_init(&device->lock, NULL);
	return true;
}

static void give_up_in_child(void)
{
	is_usable = error_set(&why_unusable, ERR_UNSUPPORTED,
	                      "a forked process cannot use CUDA if its parent has; "
	                      "start it afresh instead, as multiprocessing's \"spawn\" does");
}

static void start_once(void)
{
	if (!load_driver(&why_unusable) ||
	    !succeeded(driver.cuDeviceGetCount(&n_devices), "count its devices", &why_unusable))
		return;
	devices = allocate(n_devices * sizeof(*devices));
	for (int i = 0; i < n_devices; i++)
		if (!describe(&devices[i], i, &why_unusable))
			return;
	pthread_atfork(NULL, NULL, give_up_in_child);
	is_usable = true;
}

static bool start(struct error *err)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_once);
	if (!is_usable)
		*err = why_unusable;
	return is_usable;
}

static struct local_device *find(int ordinal, struct error *err)
{
	if (!start(err))
		return NULL;
	if (ordinal >= 0 && ordinal < n_devices)
		return &devices[ordinal];
	error_format(err, ERR_NO_DEVICE, "this process has no CUDA device %d", ordinal);
	return NULL;
}

static void leave(void)
{
	CUcontext ours;

	driver.cuCtxPopCurrent(&ours);
}

static CUresult push_context(struct local_device *device)
{
	CUresult result = CUDA_SUCCESS;

	if (!device->context)
		result = driver.cuDevicePrimaryCtxRetain(&device->context, device->handle);
	if (result == CUDA_SUCCESS)
		result = driver.cuCtxPushCurrent(device->context);
	if (result != CUDA_SUCCESS)
		return result;

	if (!device->stream)
		result = driver.cuStreamCreate(&device->stream, CU_STREAM_NON_BLOCKING);
	if (result == CUDA_SUCCESS && !device->mark)
		result = driver.cuEventCreate(&device->mark, CU_EVENT_DISABLE_TIMING);
	if (result != CUDA_SUCCESS)
		leave();
	return result;
}

/* Makes the device's context current until leave(). */
static struct local_device *enter(int ordinal, struct error *err)
{
	struct local_device *device = find(ordinal, err);

	if (!device)
		return NULL;
	pthread_mutex_lock(&device->lock);
	CUresult result = push_context(device);
	pthread_mutex_unlock(&device->lock);
	return succeeded(result, "use its CUDA device", err) ? device : NULL;
}

static bool leave_with(CUresult result, const char *doing, struct error *err)
{
	leave();
	return succeeded(result, doing, err);
}

bool cuda_uuid(int device, char uuid[UUID_TEXT_SIZE], struct error *err)
{
	const struct local_device *local = find(device, err);

	if (local)
		memcpy(uuid, local->uuid, UUID_TEXT_SIZE);
	return local != NULL;
}

bool cuda_device_of_uuid(const char *uuid, int *device, struct error *err)
{
	if (!start(err))
		return false;
	for (int i = 0; i < n_devices; i++) {
		if (strcmp(devices[i].uuid, uuid) == 0) {
			*device = i;
			return true;
		}
	}
	return error_set(err, ERR_NO_DEVICE,
	                 "this process does not see the device %s; check CUDA_VISIBLE_DEVICES",
	                 uuid);
}

bool cuda_device_of_address(uint64_t address, int *device, struct error *err)
{
	if (!start(err))
		return false;

	CUresult result =
	        driver.cuPointerGetAttribute(device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
	if (result == CUDA_ERROR_INVALID_VALUE)
		return error_set(err, ERR_INVALID, "CUDA knows no memory at 0x%" PRIx64, address);
	return succeeded(result, "find an array's device", err);
}

bool cuda_stream(int device, void **stream, struct error *err)
{
	const struct local_device *local = enter(device, err);

	if (!local)
		return false;
	*stream = local->stream;
	leave();
	return true;
}

/* The driver itself takes 1 and 2 for the default streams of the current context. */
bool cuda_follow_stream(int device, void *stream, struct error *err)
{
	struct local_device *local = enter(device, err);

	if (!local)
		return false;
	pthread_mutex_lock(&local->lock);
	CUresult result = driver.cuEventRecord(local->mark, stream);
	if (result == CUDA_SUCCESS)
		result = driver.cuStreamWaitEvent(local->stream, local->mark, 0);
	pthread_mutex_unlock(&local->lock);
	return leave_with(result, "follow an array's stream", err);
}

static CUmemAllocationProp shareable_on(const struct local_device *device)
{
	return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
	                             .requestedHandleTypes =
	                                     CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
	                             .location = {CU_MEM_LOCATION_TYPE_DEVICE, device->handle}};
}

static CUresult round_to_pages(const struct local_device *device, uint64_t *size)
{
	CUmemAllocationProp properties = shareable_on(device);
	size_t page_size;
	CUresult result = driver.cuMemGetAllocationGranularity(&page_size, &properties,
	                                                       CU_MEM_ALLOC_GRANULARITY_MINIMUM);

	if (result == CUDA_SUCCESS)
		*size = roundup(MAX(*size, 1), page_size);
	return result;
}

static void unmap(CUdeviceptr address, uint64_t size)
{
	driver.cuMemUnmap(address, size);
	driver.cuMemAddressFree(address, size);
}

/* The mapping keeps the memory alive once the handle is released. */
static CUresult map(int device, CUmemGenericAllocationHandle handle, uint64_t size,
                    bool is_writable, struct cuda_memory *memory)
{
	CUmemAccessDesc access = {shareable_on(&devices[device]).location,
	                          is_writable ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
	                                      : CU_MEM_ACCESS_FLAGS_PROT_READ};
	CUdeviceptr address;
	CUresult result = driver.cuMemAddressReserve(&address, size, 0, 0, 0);

	if (result != CUDA_SUCCESS)
		return result;
	result = driver.cuMemMap(address, size, 0, handle, 0);
	if (result == CUDA_SUCCESS)
		result = driver.cuMemSetAccess(address, size, &access, 1);
	if (result == CUDA_SUCCESS)
		*memory = (struct cuda_memory){device, address, size};
	else
		unmap(address, size);
	return result;
}

static CUresult create(int device, uint64_t size, struct cuda_memory *memory, int *fd)
{
	CUmemAllocationProp properties = shareable_on(&devices[device]);
	CUmemGenericAllocationHandle handle;
	CUresult result = driver.cuMemCreate(&handle, size, &properties, 0);

	if (result != CUDA_SUCCESS)
		return result;
	result = map(device, handle, size, true, memory);
	if (result == CUDA_SUCCESS)
		result = driver.cuMemExportToShareableHandle(
		        fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
	driver.cuMemRelease(handle);
	return result;
}

int cuda_allocate(int device, uint64_t size, struct cuda_memory *memory, struct error *err)
{
	const struct local_device *local = enter(device, err);
	int fd = -1;

	*memory = (struct cuda_memory){0};
	if (!local)
		return -1;

	CUresult result = round_to_pages(local, &size);
	if (result == CUDA_SUCCESS)
		result = create(device, size, memory, &fd);
	if (!leave_with(result, "allocate device memory to share with the daemon", err)) {
		cuda_free(memory);
		return -1;
	}
	fcntl(fd, F_SETFD, FD_CLOEXEC);
	return fd;
}

bool cuda_import(int device, int fd, uint64_t size, bool is_writable, struct cuda_memory *memory,
                 struct error *err)
{
	const struct local_device *local = enter(device, err);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a descriptor as a pointer */
	void *shareable = (void *)(intptr_t)fd;
	CUmemGenericAllocationHandle handle;

	*memory = (struct cuda_memory){0};
	if (!local)
		return false;

	CUresult result = round_to_pages(local, &size);
	if (result == CUDA_SUCCESS)
		result = driver.cuMemImportFromShareableHandle(
		        &handle, shareable, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
	if (result == CUDA_SUCCESS) {
		result = map(device, handle, size, is_writable, memory);
		driver.cuMemRelease(handle);
	}
	return leave_with(result, "map the daemon's device memory", err);
}

void cuda_free(struct cuda_memory *memory)
{
	struct error ignored;

	if (memory->address && enter(memory->device, &ignored)) {
		unmap(memory->address, memory->size);
		leave();
	}
	*memory = (struct cuda_memory){0};
}

/* An array's bytes, along as few axes as will do. The first is a run of adjacent ones. */
struct byte_layout {
	uint64_t size;
	uint32_t rank;
	struct strided_axis axes[STRIDED_MAX_AXES];
};

static void lay_out(const struct cuda_array *array, struct byte_layout *layout)
{
	*layout = (struct byte_layout){array->element_size, 1, {{array->element_size, 1}}};
	for (size_t i = array->rank; i-- > 0;) {
		struct strided_axis *inner = &layout->axes[layout->rank - 1];
		uint64_t side = array->shape[i];
		uint64_t stride = array->strides ? (uint64_t)array->strides[i] : layout->size;

		if (stride == inner->side * inner->stride)
			inner->side *= side;
		else if (side != 1)
			layout->axes[layout->rank++] = (struct strided_axis){side, stride};
		layout->size *= side;
	}
}

/* The widest word to which every run is aligned. */
static uint32_t word_size_of(const struct byte_layout *layout, uint64_t address, uint64_t packed)
{
	uint64_t bits = STRIDED_MAX_WORD_SIZE | address | packed | layout->axes[0].side;

	for (uint32_t i = 1; i < layout->rank; i++)
		bits |= layout->axes[i].stride;
	return bits & -bits;
}

static CUresult load_kernel(struct local_device *device)
{
	CUresult result = CUDA_SUCCESS;
	CUmodule module;

	pthread_mutex_lock(&device->lock);
	if (!device->copy_strided) {
		result = driver.cuModuleLoadData(&module, strided_ptx);
		if (result == CUDA_SUCCESS)
			result = driver.cuModuleGetFunction(&device->copy_strided, module,
			                                    "copy_strided");
	}
	pthread_mutex_unlock(&device->lock);
	return result;
}

static CUresult launch_copy(struct local_device *device, const struct byte_layout *layout,
                            uint64_t address, uint64_t packed, uint32_t is_unpack)
{
	struct strided_axis axes[STRIDED_MAX_AXES] = {0};
	uint32_t word_size = word_size_of(layout, address, packed);
	uint64_t count = layout->size / word_size;
	uint32_t rank = 0;

	/* Each axis costs the kernel a division, so a run of one word is left out. */
	if (layout->axes[0].side > word_size)
		axes[rank++] = (struct strided_axis){layout->axes[0].side / word_size, word_size};
	for (uint32_t i = 1; i < layout->rank; i++)
		axes[rank++] = layout->axes[i];

	void *arguments[] = {&address, &packed, &count, &word_size, &is_unpack, &rank, axes};
	unsigned blocks = MIN(howmany(count, BLOCK_THREADS), MAX_BLOCKS);
	CUresult result = load_kernel(device);

	if (result != CUDA_SUCCESS)
		return result;
	return driver.cuLaunchKernel(device->copy_strided, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0,
	                             device->stream, arguments, NULL);
}

static bool copy(int device, const struct cuda_array *array, uint64_t packed, bool is_unpack,
                 struct error *err)
{
	struct byte_layout layout;
	CUresult result;

	if (array->rank > MAX_RANK)
		return error_set(err, ERR_INVALID, "an array has %zu axes, and the most is %d",
		                 array->rank, MAX_RANK);
	lay_out(array, &layout);
	if (layout.size == 0)
		return true;

	struct local_device *local = enter(device, err);
	if (!local)
		return false;
	if (layout.rank > 1)
		result = launch_copy(local, &layout, array->address, packed, is_unpack);
	else if (is_unpack)
		result = driver.cuMemcpyDtoDAsync(array->address, packed, layout.size,
		                                  local->stream);
	else
		result = driver.cuMemcpyDtoDAsync(packed, array->address, layout.size,
		                                  local->stream);
	return leave_with(result, "copy an array on its device", err);
}

bool cuda_pack(int device, const struct cuda_array *array, uint64_t packed, struct error *err)
{
	return copy(device, array, packed, false, err);
}

bool cuda_unpack(int device, const struct cuda_array *array, uint64_t packed, struct error *err)
{
	return copy(device, array, packed, true, err);
}

bool cuda_finish(int device, struct error *err)
{
	const struct local_device *local = enter(device, err);

	return local &&
	       leave_with(driver.cuStreamSynchronize(local->stream), "finish its copies", err);
}

bool cuda_finish_all(int device, struct error *err)
{
	return enter(device, err) &&
	       leave_with(driver.cuCtxSynchronize(), "finish its own work on the device", err);
}
