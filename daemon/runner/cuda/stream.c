/* The streams: copies, fills, the clock and fences. */
#include <stdatomic.h>
#include <unistd.h>

#include "daemon/runner/cuda/context.h"

/* Past this a job is long enough that the delay of sleeping does not show. */
#define POLL_NS (5 * NS_PER_MS)
#define HEAD_START_US 600
/* How often a wait for a fence asks the driver whether anything has gone wrong. */
#define QUERY_NS (50 * NS_PER_US)

static bool copy_on(CUstream stream, struct slice to, struct slice from, struct error *err)
{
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

bool cuda_copy(struct context *context, struct slice to, struct slice from, struct error *err)
{
	return copy_on(cuda_context(context)->stream, to, from, err);
}

static bool open_copy_stream(struct copy_stream *copies, struct error *err)
{
	return (copies->stream ||
	        cuda_ok(driver.cuStreamCreate(&copies->stream, CU_STREAM_NON_BLOCKING),
	                "make a stream", err)) &&
	       (copies->fence ||
	        cuda_ok(driver.cuEventCreate(&copies->fence, CU_EVENT_DISABLE_TIMING),
	                "make an event", err));
}

bool cuda_transfer(struct context *context, enum device_queue queue, struct slice to,
                   struct slice from, struct error *err)
{
	struct copy_stream *copies = &cuda_context(context)->copy_streams[queue];

	return open_copy_stream(copies, err) && copy_on(copies->stream, to, from, err);
}

bool cuda_copy_rows(struct context *context, const struct slice *to, const struct slice *from,
                    size_t count, struct error *err)
{
	bool goes_up = from->memory->host;
	const struct slice *rows = goes_up ? to : from;
	const struct slice *pinned = goes_up ? from : to;
	CUdeviceptr device = ((const struct cuda_memory *)rows->memory)->row + rows->offset;
	char *host = (char *)pinned->memory->host + pinned->offset;
	uint64_t host_pitch = pinned[1].offset - pinned[0].offset;
	CUDA_MEMCPY2D copy = {
	        .srcMemoryType = goes_up ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
	        .srcHost = host,
	        .srcDevice = device,
	        .srcPitch = goes_up ? host_pitch : rows->memory->size,
	        .dstMemoryType = goes_up ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
	        .dstHost = host,
	        .dstDevice = device,
	        .dstPitch = goes_up ? rows->memory->size : host_pitch,
	        .WidthInBytes = rows->size,
	        .Height = count,
	};

	if (context->sets_apart)
		return cuda_ok(driver.cuMemcpy2DAsync(&copy, cuda_context(context)->stream),
		               "copy memory", err);
	for (size_t i = 0; i < count; i++)
		if (!cuda_copy(context, to[i], from[i], err))
			return false;
	return true;
}

bool cuda_copy_each_end(struct context *context, struct slice to, struct slice from,
                        typeof(cuda_copy) *copy, struct error *err)
{
	uint64_t width = to.size / 2;

	return copy(context, slice_part(to, 0, width), slice_part(from, 0, width), err) &&
	       copy(context, slice_part(to, width, width),
	            slice_part(from, from.size - width, width), err);
}

/* One copy of two rows takes half as long as two copies, but rows can only be so far apart. */
bool cuda_copy_ends(struct context *context, struct slice to, struct slice from, struct error *err)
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
	return cuda_copy_each_end(context, to, from, cuda_copy, err);
}

bool cuda_fill(struct context *context, struct slice slice, uint32_t word, struct error *err)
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

bool cuda_mark(struct context *context, unsigned index, struct error *err)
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

bool cuda_elapsed_ns(struct context *context, unsigned index, uint64_t *ns, struct error *err)
{
	const CUevent *marks = cuda_context(context)->marks;
	float ms = 0;
	CUresult result = driver.cuEventElapsedTime(&ms, marks[index], marks[index + 1]);

	*ns = (uint64_t)((double)ms * NS_PER_MS);
	return cuda_ok(result, "read the clock", err);
}

bool cuda_finish(struct context *context, struct error *err)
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

bool cuda_note(struct context *context, struct memory *memory, uint32_t word, struct error *err)
{
	return cuda_ok(driver.cuStreamWriteValue32(cuda_context(context)->stream,
	                                           cuda_address((struct slice){memory, 0, 0}), word,
	                                           0),
	               "note the device's progress", err);
}

/* An event cannot be read after a fault, so the compute stream writes its fences to memory. Such a
 * write behind a long copy would hold up kernels, so the other streams do use events. */
bool cuda_signal(struct context *context, enum device_queue queue, uint64_t *fence,
                 struct error *err)
{
	struct cuda_context *cuda = cuda_context(context);

	*fence = ++cuda->last_fence;
	if (queue == QUEUE_COMPUTE) {
		cuda->queried_at = monotonic_ns();
		return cuda_note(context, cuda->fence, *fence, err);
	}

	struct copy_stream *copies = &cuda->copy_streams[queue];
	return open_copy_stream(copies, err) &&
	       cuda_ok(driver.cuEventRecord(copies->fence, copies->stream), "wait for the device",
	               err);
}

struct slice cuda_take_fence(struct context *context, uint64_t *fence)
{
	struct cuda_context *cuda = cuda_context(context);

	*fence = ++cuda->last_fence;
	return (struct slice){cuda->fence, 0, sizeof(uint32_t)};
}

static bool has_reached(const struct cuda_context *cuda, uint64_t fence)
{
	uint32_t reached = atomic_load((_Atomic uint32_t *)cuda->fence->host);

	return (int32_t)(reached - (uint32_t)fence) >= 0;
}

bool cuda_poll(struct context *context, enum device_queue queue, uint64_t fence, bool *has_passed,
               struct error *err)
{
	struct cuda_context *cuda = cuda_context(context);
	CUresult result = CUDA_ERROR_NOT_READY;

	if (queue != QUEUE_COMPUTE) {
		result = driver.cuEventQuery(cuda->copy_streams[queue].fence);
		*has_passed = result == CUDA_SUCCESS;
	} else {
		if (!has_reached(cuda, fence) && monotonic_ns() - cuda->queried_at > QUERY_NS) {
			result = driver.cuStreamQuery(cuda->stream);
			cuda->queried_at = monotonic_ns();
		}
		*has_passed = has_reached(cuda, fence);
	}
	return *has_passed || result == CUDA_ERROR_NOT_READY ||
	       cuda_ok(result, "wait for the device", err);
}
