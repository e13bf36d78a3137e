/* The caller's own arrays on a CUDA device. Only a program that has such arrays gets here, so the
 * driver is loaded on first use and libgpud links no CUDA. Any thread may call these.
 *
 * Devices are the calling process's ordinals. All work is done in a device's primary context, on
 * one stream of the library's own, and leaves the thread's current context as it was. CUDA does not
 * survive a fork: in the child of a process that has been here, every function fails. */
#pragma once

#include "base/error.h"
#include "protocol/shape.h"
#include "protocol/uuid.h"

/* Memory that the daemon's runner maps too. */
struct cuda_memory {
	int device;
	uint64_t address;
	uint64_t size;
};

struct cuda_array {
	uint64_t address;
	size_t element_size;
	size_t rank;
	const int64_t *shape;
	const int64_t *strides; /* in bytes, of any sign; NULL if it is row-major */
};

/* As the daemon spells it. */
bool cuda_uuid(int device, char uuid[UUID_TEXT_SIZE], struct error *err);
bool cuda_device_of_uuid(const char *uuid, int *device, struct error *err);
/* An empty array may have no address, and so no device. */
bool cuda_device_of_address(uint64_t address, int *device, struct error *err);

/* The library's stream, for a producer to order behind its own work. */
bool cuda_stream(int device, void **stream, struct error *err);
/* Orders the library's stream behind what has been enqueued on another, which may be 1 (the legacy
 * default stream) or 2 (this thread's). */
bool cuda_follow_stream(int device, void *stream, struct error *err);

/* Rounds the size up. Returns a descriptor for `attach`, which the caller closes, or -1. */
int cuda_allocate(int device, uint64_t size, struct cuda_memory *memory, struct error *err);
/* Maps what the daemon has exported. The caller keeps the descriptor. */
bool cuda_import(int device, int fd, uint64_t size, bool is_writable, struct cuda_memory *memory,
                 struct error *err);
/* The device must be done with it. Zeroed memory is left alone. */
void cuda_free(struct cuda_memory *memory);

/* These enqueue a copy between an array and row-major elements at `packed`. */
bool cuda_pack(int device, const struct cuda_array *array, uint64_t packed, struct error *err);
bool cuda_unpack(int device, const struct cuda_array *array, uint64_t packed, struct error *err);
/* Waits for the library's stream. */
bool cuda_finish(int device, struct error *err);
/* Waits for every stream of the process on that device. */
bool cuda_finish_all(int device, struct error *err);
