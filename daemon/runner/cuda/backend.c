/* Memory and the stream, and the table of all that the CUDA backend does. */
#include <stdlib.h>

#include "daemon/runner/cuda/context.h"

/* Past this a job is long enough that the delay of sleeping does not show. */
#define POLL_NS (5 * NS_PER_MS)

static struct memory *cuda_allocate(UNUSED struct context *context, enum memory_kind kind,
                                    uint64_t size, struct error *err)
{
	struct cuda_memory *memory = allocate(sizeof(*memory));
	CUresult result = kind == MEMORY_HOST ? driver.cuMemHostAlloc(&memory->base.host, size, 0)
	                                      : driver.cuMemAlloc(&memory->address, size);

	if (!cuda_ok(result, "allocate memory", err)) {
		free(memory);
		return NULL;
	}
	memory->base.size = size;
	return &memory->base;
}

static struct memory *cuda_import(UNUSED struct context *context, void *pages, uint64_t size,
                                  bool writable)
{
	if (driver.cuMemHostRegister(pages, size, writable ? 0 : CU_MEMHOSTREGISTER_READ_ONLY) !=
	    CUDA_SUCCESS)
		return NULL;

	struct cuda_memory *memory = allocate(sizeof(*memory));
	*memory = (struct cuda_memory){{size, pages}, .is_imported = true};
	return &memory->base;
}

static void cuda_free(UNUSED struct context *context, struct memory *memory)
{
	if (((struct cuda_memory *)memory)->is_imported)
		driver.cuMemHostUnregister(memory->host);
	else if (memory->host)
		driver.cuMemFreeHost(memory->host);
	else
		driver.cuMemFree(((struct cuda_memory *)memory)->address);
	free(memory);
}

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

static bool cuda_fill(struct context *context, struct slice slice, uint32_t word, struct error *err)
{
	return cuda_ok(driver.cuMemsetD32Async(cuda_address(slice), word, slice.size / sizeof(word),
	                                       cuda_context(context)->stream),
	               "fill memory", err);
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
        .fill = cuda_fill,
        .launch = cuda_launch,
        .finish = cuda_finish,
        .take_printed = cuda_take_printed,
};
