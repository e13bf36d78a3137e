#include "client/lib/formats/array.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/file.h"

bool array_measure(struct array *array, struct error *err)
{
	return shape_size(array_shape(array), array->dtype, &array->size) ||
	       error_set(err, ERR_INVALID, "the size of the shape %s overflows",
	                 shape_text(array_shape(array)).text);
}

bool array_set_shape(struct array *array, struct shape shape, struct error *err)
{
	array->rank = shape.rank;
	for (size_t i = 0; i < shape.rank; i++)
		array->sides[i] = shape.sides[i];
	return array_measure(array, err);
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

static bool make_memory(struct array *array, struct error *err)
{
	if (!array_measure(array, err))
		return false;
	if (array->size / getpagesize() > (uint64_t)get_phys_pages())
		return error_set(err, ERR_OUT_OF_MEMORY,
		                 "%" PRIu64 " bytes are more than this machine has", array->size);
	array->offset = 0;
	array->is_copy = true;
	array->fd = memfd_create("gpud-array", MFD_CLOEXEC);
	if (array->fd < 0 || ftruncate(array->fd, (off_t)array->size))
		return error_set(err, ERR_OUT_OF_MEMORY, "cannot get %" PRIu64 " bytes: %m",
		                 array->size);
	return true;
}

bool array_allocate(struct array *array, struct error *err)
{
	return make_memory(array, err) && array_map(array, err);
}

bool array_copy_in(struct array *array, struct span contents, struct error *err)
{
	return make_memory(array, err) &&
	       array_write_part(array->fd, contents, &(uint64_t){0}, err);
}

bool array_load(struct array *array, struct error *err)
{
	struct array loaded = *array;

	loaded.fd = -1;
	bool ok = array_allocate(&loaded, err) &&
	          array_read_part(array->fd, loaded.data, loaded.size, array->offset, err);
	array_replace(array, &loaded);
	return ok;
}

void array_unmap(struct array *array)
{
	if (array->data)
		munmap(array->data, MAX(array->size, 1));
	array->data = NULL;
}

bool array_copy(struct array *array, struct error *err)
{
	struct array copy = *array;

	if (array->is_copy)
		return true;
	copy.data = NULL;
	copy.fd = -1;

	bool ok = array_allocate(&copy, err) &&
	          (file_read_at(array->fd, copy.data, copy.size, array->offset) ||
	           error_set(err, ERR_INVALID, "cannot read the file: %m"));
	array_replace(array, &copy);
	return ok;
}

void array_close(struct array *array)
{
	array_unmap(array);
	if (array->fd >= 0)
		close(array->fd);
	array->fd = -1;
}

void array_replace(struct array *array, struct array *other)
{
	array_close(array);
	*array = *other;
	*other = NO_ARRAY;
}

bool array_read_part(int fd, void *data, size_t size, uint64_t offset, struct error *err)
{
	return file_read_at(fd, data, size, offset) ||
	       error_set(err, ERR_INVALID, "cannot read it: %m");
}

bool array_write_part(int fd, struct span data, uint64_t *offset, struct error *err)
{
	*offset += data.size;
	return file_write_at(fd, data, *offset - data.size) ||
	       error_set(err, ERR_INVALID, "cannot write it: %m");
}
