#include "client/formats/array.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

bool array_measure(struct array *array, struct error *err)
{
	return shape_size(array_shape(array), array->dtype, &array->size) ||
	       error_set(err, ERR_INVALID, "the size of the shape %s overflows",
	                 shape_text(array_shape(array)).text);
}

bool array_map(struct array *array, struct error *err)
{
	void *data =
	        mmap(NULL, MAX(array->size, 1), PROT_READ | PROT_WRITE, MAP_SHARED, array->fd, 0);

	if (data == MAP_FAILED)
		return error_set(err, ERR_OUT_OF_MEMORY, "cannot map %" PRIu64 " bytes: %m",
		                 array->size);
	array->data = data;
	return true;
}

bool array_allocate(struct array *array, struct error *err)
{
	if (!array_measure(array, err))
		return false;
	if (array->size / getpagesize() > (uint64_t)get_phys_pages())
		return error_set(err, ERR_OUT_OF_MEMORY,
		                 "%" PRIu64 " bytes are more than this machine has", array->size);
	array->offset = 0;
	array->fd = memfd_create("gpud-array", MFD_CLOEXEC);
	if (array->fd < 0 || ftruncate(array->fd, (off_t)array->size))
		return error_set(err, ERR_OUT_OF_MEMORY, "cannot get %" PRIu64 " bytes: %m",
		                 array->size);
	return array_map(array, err);
}

void array_close(struct array *array)
{
	if (array->data)
		munmap(array->data, MAX(array->size, 1));
	if (array->fd >= 0)
		close(array->fd);
	array->data = NULL;
	array->fd = -1;
}

void array_replace(struct array *array, struct array *other)
{
	array_close(array);
	*array = *other;
	*other = NO_ARRAY;
}
