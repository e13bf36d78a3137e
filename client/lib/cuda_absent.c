/* Takes the place of cuda_arrays.c in a build without CUDA's headers. */
#include "client/lib/cuda_arrays.h"

static bool refuse(struct error *err)
{
	return error_set(err, ERR_UNSUPPORTED,
	                 "this gpud was built without CUDA, so it cannot use arrays on a GPU");
}

bool cuda_uuid(UNUSED int device, UNUSED char uuid[UUID_TEXT_SIZE], struct error *err)
{
	return refuse(err);
}

bool cuda_device_of_uuid(UNUSED const char *uuid, UNUSED int *device, struct error *err)
{
	return refuse(err);
}

bool cuda_device_of_address(UNUSED uint64_t address, UNUSED int *device, struct error *err)
{
	return refuse(err);
}

bool cuda_stream(UNUSED int device, UNUSED void **stream, struct error *err)
{
	return refuse(err);
}

bool cuda_follow_stream(UNUSED int device, UNUSED void *stream, struct error *err)
{
	return refuse(err);
}

int cuda_allocate(UNUSED int device, UNUSED uint64_t size, UNUSED struct cuda_memory *memory,
                  struct error *err)
{
	refuse(err);
	return -1;
}

bool cuda_import(UNUSED int device, UNUSED int fd, UNUSED uint64_t size, UNUSED bool is_writable,
                 UNUSED struct cuda_memory *memory, struct error *err)
{
	return refuse(err);
}

void cuda_free(UNUSED struct cuda_memory *memory)
{
}

bool cuda_pack(UNUSED int device, UNUSED const struct cuda_array *array, UNUSED uint64_t packed,
               struct error *err)
{
	return refuse(err);
}

bool cuda_unpack(UNUSED int device, UNUSED const struct cuda_array *array, UNUSED uint64_t packed,
                 struct error *err)
{
	return refuse(err);
}

bool cuda_finish(UNUSED int device, struct error *err)
{
	return refuse(err);
}

bool cuda_finish_all(UNUSED int device, struct error *err)
{
	return refuse(err);
}
