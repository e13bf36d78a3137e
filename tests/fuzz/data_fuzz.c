/* The input is a data file with no telling name: a table, a .npz or a .safetensors. It is also read
 * as one cell, whose value must be strtod()'s. */
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "client/lib/formats/cell.h"
#include "client/lib/formats/formats.h"
#include "client/lib/formats/table.h"
#include "tests/fuzz/fuzz.h"

static uint64_t stat_size(int fd)
{
	struct stat file;

	return fstat(fd, &file) ? 0 : (uint64_t)file.st_size;
}

static void check_cell(const struct bytes *text)
{
	struct bytes printed = {0};
	struct cell cell;
	char *end;
	double real = strtod(text->data, &end);

	if (!cell_parse(bytes_span(text), &cell) || end != text->data + text->size || isnan(real))
		return;
	assert(cell.number.real == real);
	assert(cell.number.kind != NUMBER_INTEGER || (double)cell.number.magnitude == fabs(real));
	if (cell_print_short(&printed, real, false))
		assert(strtod(printed.data, NULL) == real);
	bytes_free(&printed);
}

static void check_table(const struct bytes *text, enum dtype dtype)
{
	struct error err = {0};
	struct array array;

	if (table_parse(bytes_span(text), dtype, &array, &err))
		assert(array.size && stat_size(array.fd) == array.size);
	else
		assert_explained(&err);
	array_close(&array);
}

static void check_file(struct span contents, const struct file_request *request)
{
	int fd = memfd_create("fuzz", MFD_CLOEXEC);
	char *path = string_format("/proc/self/fd/%d", fd);
	struct file_extras extras;
	struct arena arena = {0};
	struct error err = {0};
	enum format format;
	struct array array;

	if (!file_write_at(fd, contents, 0))
		abort();
	if (format_read(path, request, &arena, &format, &array, &extras, &err))
		assert(array.offset + array.size <= stat_size(array.fd));
	else
		assert_explained(&err);
	array_close(&array);
	arena_free(&arena);
	free(path);
	close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	enum dtype dtype = size % DTYPE_COUNT;
	struct bytes text = {0};

	/* Images have their libraries' own fuzzers, and a few bytes of one can stand for gigabytes.
	 */
	if (size && (*data == 0x89 || (size > 1 && data[0] == 0xff && data[1] == 0xd8)))
		return -1;
	bytes_append(&text, data, size);
	check_cell(&text);
	check_table(&text, dtype);
	check_file(bytes_span(&text),
	           &(struct file_request){.key = "a", .has_dtype = true, .dtype = dtype});
	bytes_free(&text);
	return 0;
}
