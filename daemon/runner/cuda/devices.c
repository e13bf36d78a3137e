#include <nvrtc.h>
#include <stdlib.h>

#include "daemon/ipc/toolkit.h"
#include "daemon/runner/cuda/context.h"

enum { VOLTA = 70, TURING = 75, HOPPER = 90 };

static uint32_t attribute(CUdevice device, CUdevice_attribute which)
{
	int value = 0;

	driver.cuDeviceGetAttribute(&value, which, device);
	return value;
}

static uint32_t max_parameter_bytes(uint32_t target)
{
	return target >= VOLTA && driver_version() >= 12010 ? 32764 : 4096;
}

static bool nvrtc_knows(uint32_t target)
{
	static struct {
		IMPORTED(nvrtcGetNumSupportedArchs);
		IMPORTED(nvrtcGetSupportedArchs);
	} nvrtc;
	static const struct import imports[] = {IMPORT(nvrtc, nvrtcGetNumSupportedArchs),
	                                        IMPORT(nvrtc, nvrtcGetSupportedArchs)};
	struct error ignored;
	bool knows = false;
	int count = 0;

	if (!toolkit_load(TOOLKIT_NVRTC, imports, ARRAY_LENGTH(imports), &ignored))
		return false;
	nvrtc.nvrtcGetNumSupportedArchs(&count);

	int *targets = allocate(count * sizeof(*targets));
	nvrtc.nvrtcGetSupportedArchs(targets);
	for (int i = 0; i < count; i++)
		knows |= targets[i] == (int)target;
	free(targets);
	return knows;
}

/* Loading NVRTC adds 10 ms to a runner's start, so it is not asked what is known of it. */
static bool has_compiler(uint32_t target)
{
	int version = toolkit_version();

	return ((version == 12 || version == 13) && target >= TURING && target <= HOPPER) ||
	       nvrtc_knows(target);
}

static bool describe(int ordinal, CUdevice *handle, struct device_info *info, struct error *err)
{
	CUuuid uuid;
	size_t memory;

	*info = (struct device_info){
	        .vendor = VENDOR_NVIDIA, .has_float64 = true, .offset_alignment = 1};
	if (!cuda_ok(driver.cuDeviceGet(handle, ordinal), "find a device", err) ||
	    !cuda_ok(driver.cuDeviceGetUuid_v2(&uuid, *handle), "read a device's UUID", err) ||
	    !cuda_ok(driver.cuDeviceGetName(info->name, sizeof(info->name) - 1, *handle),
	             "read a device's name", err) ||
	    !cuda_ok(driver.cuDeviceTotalMem(&memory, *handle), "read a device's size", err))
		return false;

	CUdevice device = *handle;
	memcpy(info->uuid, uuid.bytes, UUID_SIZE);
	info->kind = device_kind_of_cuda_name(info->name);
	info->is_integrated = attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED);
	info->is_exclusive = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) ==
	                     CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
	info->target = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
	               attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
	info->multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
	info->warp_size = attribute(device, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
	info->max_threads = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
	for (int axis = 0; axis < 3; axis++) {
		info->max_block[axis] =
		        attribute(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + axis);
		info->max_grid[axis] = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + axis);
	}
	info->max_shared_bytes =
	        attribute(device, info->target >= VOLTA
	                                  ? CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
	                                  : CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
	info->max_value_bytes = max_parameter_bytes(info->target);
	info->max_buffer_bytes = info->memory_bytes = memory;
	return true;
}

bool cuda_discover(struct bytes *infos, struct error *err)
{
	struct device_info info;
	CUdevice device;
	int count;

	/* Each connection slows a context's start. But streams that share one wait for each other,
	 * so a hang would hold up the download of the job before it. */
	setenv("CUDA_DEVICE_MAX_CONNECTIONS", "4", false);
	if (!driver_load_for_listing(err))
		return err->kind == ERR_UNSUPPORTED;

	CUresult result = driver.cuInit(0);
	if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY)
		return true;
	if (!cuda_ok(result, "start the driver", err) ||
	    !cuda_ok(driver.cuDeviceGetCount(&count), "count the devices", err))
		return false;
	for (int ordinal = 0; ordinal < count; ordinal++) {
		if (!describe(ordinal, &device, &info, err))
			return false;
		info.lacks_compiler = !has_compiler(info.target);
		bytes_append(infos, &info, sizeof(info));
	}
	return !count || driver_load(err);
}

static bool enter(struct cuda_context *cuda, CUcontext context, struct error *err)
{
	cuda->current = context;
	cuda->has_print_queue = false;
	memset(cuda->marks, 0, sizeof(cuda->marks));
	memset(cuda->copy_streams, 0, sizeof(cuda->copy_streams));
	return cuda_ok(driver.cuCtxSetCurrent(context), "enter the context", err) &&
	       cuda_ok(driver.cuStreamCreate(&cuda->stream, CU_STREAM_DEFAULT), "make a stream",
	               err) &&
	       cuda_ok(driver.cuEventCreate(&cuda->wake_up,
	                                    CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING),
	               "make an event", err);
}

struct context *cuda_open(const struct device_info *info, struct error *err)
{
	static struct cuda_context cuda;
	int ordinal = 0;

	/* Listing may have failed at this, if the driver has changed under the daemon. */
	if (!driver_load(err))
		return NULL;
	cuda = (struct cuda_context){.base = {.alignment = SLICE_ALIGNMENT}, .printed = -1};
	do {
		if (!describe(ordinal++, &cuda.device, &cuda.base.info, err))
			return NULL;
	} while (memcmp(cuda.base.info.uuid, info->uuid, UUID_SIZE) != 0);
	cuda.max_pitch = attribute(cuda.device, CU_DEVICE_ATTRIBUTE_MAX_PITCH);
	cuda_find_page_size(&cuda);

	bool ok = cuda_ok(driver.cuDevicePrimaryCtxRetain(&cuda.primary, cuda.device),
	                  "make a context", err) &&
	          enter(&cuda, cuda.primary, err) &&
	          (cuda.fence = cuda_allocate(&cuda.base, MEMORY_HOST, sizeof(uint32_t), err));
	if (!ok)
		return NULL;
	*(uint32_t *)cuda.fence->host = 0;
	return &cuda.base;
}

/* A heap lasts as long as its context, even if every module is unloaded. The new context comes
 * first, so that the old one still serves if there is no room for it. */
bool cuda_renew_heap(struct context *context, struct error *err)
{
	struct cuda_context *cuda = cuda_context(context);
	CUcontext fresh;

	cuda_close_blas(cuda);
	cuda_drop_images();
	if (!cuda_ok(driver.cuCtxCreate_v2(&fresh, 0, cuda->device), "make an empty heap", err))
		return false;
	driver.cuCtxPopCurrent(&fresh);
	if (cuda->current != cuda->primary)
		driver.cuCtxDestroy(cuda->current);
	if (enter(cuda, fresh, err))
		return true;
	err->kind = ERR_INTERNAL; /* there is no stream to go on with */
	return false;
}
