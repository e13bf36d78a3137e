/* The input is a .npy file. Few mutations keep its length right, so a file with a sound header is
 * also read with just the data that the header asks for. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "client/lib/formats/npy.h"
#include "tests/fuzz/fuzz.h"

#define MAX_DATA_BYTES (16 * KIB)

static bool read_file(struct span contents, struct array *array)
{
	struct error err = {0};

	*array = (struct array){.size = contents.size, .fd = memfd_create("fuzz", MFD_CLOEXEC)};
	if (!file_write_at(array->fd, contents, 0))
		abort();
	if (npy_read(array, &err))
		return true;
	assert_explained(&err);
	return false;
}

/* Gives the header the offset of the data. */
static bool find_header(const uint8_t *data, size_t size, struct npy_header *header)
{
	enum { VERSION_AT = sizeof(NPY_MAGIC) - 1, LENGTH_AT = VERSION_AT + 2 };
	uint32_t length = 0;
	struct error err;

	if (size < LENGTH_AT + sizeof(length) || memcmp(data, NPY_MAGIC, VERSION_AT) != 0 ||
	    data[VERSION_AT] < 1 || data[VERSION_AT] > 3)
		return false;
	size_t start = LENGTH_AT + (data[VERSION_AT] == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
	memcpy(&length, data + LENGTH_AT, start - LENGTH_AT);
	if (length > size - start)
		return false;

	char *text = memcpy(allocate(length + 1), data + start, length);
	bool ok = npy_parse_header(text, header, &err);
	header->array.offset = start + length;
	free(text);
	return ok;
}

/* Where the file has the element that comes at `index` in row-major order. */
static uint64_t stored_index(const struct npy_header *header, uint64_t index)
{
	uint64_t stored = 0;

	if (!header->is_fortran)
		return index;
	for (size_t axis = header->array.rank; axis-- > 0; index /= header->array.sides[axis])
		stored = stored * header->array.sides[axis] + index % header->array.sides[axis];
	return stored;
}

static void check_elements(const struct npy_header *header, const char *stored,
                           const struct array *array)
{
	size_t width = dtype_size(array->dtype);
	char *elements = allocate(array->size);

	if (!file_read_at(array->fd, elements, array->size, array->offset))
		abort();
	for (uint64_t i = 0; i < array->size / width; i++) {
		const char *source = stored + stored_index(header, i) * width;

		for (size_t byte = 0; byte < width; byte++)
			assert(elements[i * width + byte] ==
			       source[header->is_big_endian ? width - 1 - byte : byte]);
	}
	free(elements);
}

static void check_rewriting(const struct array *array)
{
	struct npy_header header;
	struct bytes file = {0};

	npy_print_header(&file, array);
	bool found = find_header((const uint8_t *)file.data, file.size, &header);
	assert(found && header.array.offset == NPY_HEADER_BYTES && file.size == NPY_HEADER_BYTES);
	assert(header.array.dtype == array->dtype &&
	       shape_equal(array_shape(&header.array), array_shape(array)));
	bytes_free(&file);
}

static void check_completed(const uint8_t *data, const struct npy_header *header)
{
	enum { PRIME_PERIOD = 251 }; /* so that a misplaced byte differs */
	struct bytes file = {0};
	struct array array;

	bytes_append(&file, data, header->array.offset);
	char *stored = bytes_reserve(&file, header->array.size);
	for (size_t i = 0; i < header->array.size; i++)
		stored[i] = (char)(i % PRIME_PERIOD);
	bytes_commit(&file, header->array.size);

	bool ok = read_file(bytes_span(&file), &array);
	assert(ok && array.dtype == header->array.dtype && array.size == header->array.size);
	check_elements(header, stored, &array);
	array_close(&array);
	bytes_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct npy_header header;
	struct array array;

	if (read_file((struct span){data, size}, &array))
		assert(array.size < size);
	array_close(&array);
	if (!find_header(data, size, &header))
		return 0;
	check_rewriting(&header.array);
	if (header.array.size <= MAX_DATA_BYTES)
		check_completed(data, &header);
	return 0;
}
