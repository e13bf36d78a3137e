/* The stream, and the table of all that the CUDA backend does. */
#include <unistd.h>

#include "daemon/runner/cuda/context.h"

/* Past this a job is long enough that the delay of sleeping does not show. */
#define POLL_NS (5 * NS_PER_MS)
#define HEAD_START_US 600

static bool cuda_copy(struct context *context, struct slice to, struct slice from,
                      struct error *err)
{
	CUstream stream = cuda_context(context)->stream;
	CUresult result;

	if (from.memory->host)
		result = driver.cuMemcpyHtoDAsync(
		        cuda_address(to), (char *)from.memory->host + from.offset, to.size, stream);
	else if (to.memory->host)
		result = driver.cuMemcpyDtoHAsync((char *)to.memory->host + to.offset,
		                                  cuda_address(from), to.size, stream);
	else
		result = driver.cuMemcpyDtoDAsync(cuda_address(to), cuda_address(from), to.size,
		                                  stream);
	return cuda_ok(result, "copy memory", err);
}

/* One copy of two rows takes half as long as two copies, but rows can only be so far apart. */
static bool cuda_copy_ends(struct context *context, struct slice to, struct slice from,
                           struct error *err)
{
	const struct cuda_context *cuda = cuda_context(context);
	uint64_t width = to.size / 2;
	CUDA_MEMCPY2D rows = {
	        .srcMemoryType = CU_MEMORYTYPE_DEVICE,
	        .srcDevice = cuda_address(from),
	        .srcPitch = from.size - width,
	        .dstMemoryType = CU_MEMORYTYPE_HOST,
	        .dstHost = (char *)to.memory->host + to.offset,
	        .dstPitch = width,
	        .WidthInBytes = width,
	        .Height = 2,
	};

	if (rows.srcPitch <= cuda->max_pitch)
		return cuda_ok(driver.cuMemcpy2DAsync(&rows, cuda->stream), "copy memory", err);
	return cuda_copy(context, slice_part(to, 0, width), slice_part(from, 0, width), err) &&
	       cuda_copy(context, slice_part(to, width, width),
	                 slice_part(from, rows.srcPitch, width), err);
}

static bool cuda_fill(struct context *context, struct slice slice, uint32_t word, struct error *err)
{
	return cuda_ok(driver.cuMemsetD32Async(cuda_address(slice), word, slice.size / sizeof(word),
	                                       cuda_context(context)->stream),
	               "fill memory", err);
}

/* Holds the stream while the marked work is enqueued. Short steps would else be timed at the pace
 * of our launches, and not at their own. */
static void CUDA_CB give_head_start(UNUSED void *nothing)
{
	usleep(HEAD_START_US);
}

static bool cuda_mark(struct context *context, unsigned index, struct error *err)
{
	struct cuda_context *cuda = cuda_context(context);

	for (size_t i = 0; !cuda->marks[N_MARKS - 1]; i++)
		if (!cuda_ok(driver.cuEventCreate(&cuda->marks[i], CU_EVENT_DEFAULT),
		             "make an event", err))
			return false;
	if (index == 0 && !cuda_ok(driver.cuLaunchHostFunc(cuda->stream, give_head_start, NULL),
	                           "hold the stream", err))
		return false;
	return cuda_ok(driver.cuEventRecord(cuda->marks[index], cuda->stream), "read the clock",
	               err);
}

static bool cuda_elapsed_ns(struct context *context, unsigned index, uint64_t *ns,
                            struct error *err)
{
	const CUevent *marks = cuda_context(context)->marks;
	float ms = 0;
	CUresult result = driver.cuEventElapsedTime(&ms, marks[index], marks[index + 1]);

	*ns = (uint64_t)((double)ms * NS_PER_MS);
	return cuda_ok(result, "read the clock", err);
}

static bool cuda_finish(struct context *context, struct error *err)
{
	struct cuda_context *cuda = cuda_context(context);
	uint64_t sleep_at = monotonic_ns() + POLL_NS;
	CUresult result;

	do
		result = driver.cuStreamQuery(cuda->stream);
	while (result == CUDA_ERROR_NOT_READY && monotonic_ns() < sleep_at);
	if (result == CUDA_ERROR_NOT_READY) {
		result = driver.cuEventRecord(cuda->wake_up, cuda->stream);
		if (result == CUDA_SUCCESS)
			result = driver.cuEventSynchronize(cuda->wake_up);
	}
	return cuda_ok(result, "wait for the device", err);
}

const struct backend cuda_backend = {
        .discover = cuda_discover,
        .open = cuda_open,
        .allocate = cuda_allocate,
        .import = cuda_import,
        .free = cuda_free,
        .load = cuda_load,
        .unload = cuda_unload,
        .variable = cuda_variable,
        .copy = cuda_copy,
        .copy_ends = cuda_copy_ends,
        .fill = cuda_fill,
        .launch = cuda_launch,
        .gemm = cuda_gemm,
        .mark = cuda_mark,
        .elapsed_ns = cuda_elapsed_ns,
        .finish = cuda_finish,
        .renew_heap = cuda_renew_heap,
        .take_printed = cuda_take_printed,
};
