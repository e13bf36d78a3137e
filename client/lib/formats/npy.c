#include "client/lib/formats/npy.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"

enum { MAGIC_BYTES = sizeof(NPY_MAGIC) - 1, MAX_HEADER_BYTES = 1 << 20, TILE = 32 };

/* Each dtype's `descr`, without the byte order. NumPy has no bfloat16 and no float8_e4m3fn, and
 * ml_dtypes saves them as bytes of no type. */
static const char *const codes[DTYPE_COUNT] = {
        [DTYPE_BOOL] = "b1",      [DTYPE_INT8] = "i1",          [DTYPE_INT16] = "i2",
        [DTYPE_INT32] = "i4",     [DTYPE_INT64] = "i8",         [DTYPE_UINT8] = "u1",
        [DTYPE_UINT16] = "u2",    [DTYPE_UINT32] = "u4",        [DTYPE_UINT64] = "u8",
        [DTYPE_FLOAT16] = "f2",   [DTYPE_BFLOAT16] = "V2",      [DTYPE_FLOAT32] = "f4",
        [DTYPE_FLOAT64] = "f8",   [DTYPE_FLOAT8_E4M3FN] = "V1", [DTYPE_FLOAT8_E5M2] = "f1",
        [DTYPE_COMPLEX64] = "c8", [DTYPE_COMPLEX128] = "c16",
};

/* Skips spaces, and then `token` if it is next. */
static bool accept(const char **at, const char *token)
{
	*at += strspn(*at, " \t\r\n");
	if (strncmp(*at, token, strlen(token)) != 0)
		return false;
	*at += strlen(token);
	return true;
}

static bool accept_quoted(const char **at, char *text, size_t size)
{
	if (!accept(at, "'") && !accept(at, "\""))
		return false;

	size_t length = strcspn(*at, "'\"");
	if (length >= size || !(*at)[length])
		return false;
	*(char *)mempcpy(text, *at, length) = '\0';
	*at += length + 1;
	return true;
}

static bool damaged(struct error *err)
{
	return error_set(err, ERR_INVALID, "its .npy header is damaged");
}

static bool parse_descr(const char **at, struct npy_header *header, struct error *err)
{
	char descr[32];

	if (accept(at, "["))
		return error_set(err, ERR_INVALID,
		                 "it holds a structured array; save each field by itself");
	if (!accept_quoted(at, descr, sizeof(descr)))
		return damaged(err);

	const char *code = descr + strspn(descr, "<>|=");
	header->is_big_endian = *descr == '>';
	for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
		if (!strcmp(code, codes[dtype]) || !strcmp(code, dtype_names[dtype])) {
			header->array.dtype = dtype;
			return true;
		}
	}
	if (*code == 'O')
		return error_set(err, ERR_INVALID,
		                 "it holds pickled Python objects; save a numeric array");
	return error_set(err, ERR_INVALID, "its dtype, %s, is not one of gpud's", descr);
}

static bool parse_shape(const char **at, struct npy_header *header, struct error *err)
{
	struct array *array = &header->array;

	if (!accept(at, "("))
		return damaged(err);
	for (array->rank = 0; !accept(at, ")"); array->rank++) {
		char *end;

		if (array->rank == MAX_RANK)
			return error_set(err, ERR_LIMIT, "an array has at most %d dimensions",
			                 MAX_RANK);
		if (**at < '0' || **at > '9')
			return damaged(err);
		array->sides[array->rank] = strtoull(*at, &end, 10);
		*at = end + (*end == 'L'); /* as Python 2 wrote them */
		if (!accept(at, ",") && **at != ')')
			return damaged(err);
	}
	return true;
}

static bool parse_order(const char **at, struct npy_header *header, struct error *err)
{
	header->is_fortran = accept(at, "True");
	return header->is_fortran || accept(at, "False") || damaged(err);
}

bool npy_parse_header(const char *text, struct npy_header *header, struct error *err)
{
	static const struct {
		const char *key;
		bool (*parse)(const char **at, struct npy_header *header, struct error *err);
	} fields[] = {
	        {"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
	unsigned seen = 0;
	char key[32];

	*header = (struct npy_header){.array = NO_ARRAY};
	if (!accept(&text, "{"))
		return damaged(err);
	while (!accept(&text, "}")) {
		if (!accept_quoted(&text, key, sizeof(key)) || !accept(&text, ":"))
			return damaged(err);

		size_t i = 0;
		while (i < ARRAY_LENGTH(fields) && strcmp(key, fields[i].key) != 0)
			i++;
		if (i == ARRAY_LENGTH(fields) || (seen & BIT(i)))
			return damaged(err);
		seen |= BIT(i);
		if (!fields[i].parse(&text, header, err))
			return false;
		accept(&text, ",");
	}
	return seen == BIT(ARRAY_LENGTH(fields)) - 1 ? array_measure(&header->array, err)
	                                             : damaged(err);
}

static bool read_part(const struct array *file, void *data, size_t size, uint64_t offset)
{
	return offset + size <= file->size &&
	       file_read_at(file->fd, data, size, file->offset + offset);
}

static bool read_header(const struct array *file, struct npy_header *header, struct error *err)
{
	unsigned char start[MAGIC_BYTES + 2];
	uint32_t length = 0;

	if (!read_part(file, start, sizeof(start), 0) || memcmp(start, NPY_MAGIC, MAGIC_BYTES) != 0)
		return error_set(err, ERR_INVALID,
		                 "it is not a .npy file: it does not start like one");
	unsigned version = start[MAGIC_BYTES];
	if (version < 1 || version > 3)
		return error_set(err, ERR_INVALID, "it is a .npy of version %u; gpud reads 1 to 3",
		                 version);

	size_t length_bytes = version == 1 ? 2 : 4;
	if (!read_part(file, &length, length_bytes, sizeof(start)) || length > MAX_HEADER_BYTES)
		return damaged(err);
	char *text = allocate(length + 1);
	bool ok = read_part(file, text, length, sizeof(start) + length_bytes)
	                  ? npy_parse_header(text, header, err)
	                  : error_set(err, ERR_INVALID, "it is truncated inside its header");
	header->array.offset = sizeof(start) + length_bytes + length;
	free(text);
	return ok;
}

static void swap_bytes(const struct array *array)
{
	size_t width = dtype_size(dtype_part(array->dtype));

	for (char *element = array->data; element < array->data + array->size; element += width) {
		for (size_t i = 0; i < width / 2; i++) {
			char byte = element[i];

			element[i] = element[width - 1 - i];
			element[width - 1 - i] = byte;
		}
	}
}

/* A block of the array, with each axis's strides in bytes on both sides. */
struct npy_block {
	size_t rank;
	size_t width;
	uint64_t sides[MAX_RANK];
	uint64_t to_strides[MAX_RANK];
	uint64_t from_strides[MAX_RANK];
};

static void copy_elements(const struct npy_block *block, size_t axis, char *to, const char *from)
{
	for (uint64_t i = 0; i < block->sides[axis]; i++) {
		if (axis + 1 < block->rank)
			copy_elements(block, axis + 1, to, from);
		else if (block->width == sizeof(uint32_t))
			memcpy(to, from, sizeof(uint32_t));
		else
			memcpy(to, from, block->width);
		to += block->to_strides[axis];
		from += block->from_strides[axis];
	}
}

/* Halves the longest side until a block fits the cache, where either order is cheap. */
static void copy_block(struct npy_block *block, char *to, const char *from)
{
	size_t longest = 0;

	for (size_t axis = 1; axis < block->rank; axis++)
		if (block->sides[axis] > block->sides[longest])
			longest = axis;

	uint64_t side = block->sides[longest];
	if (shape_product((struct shape){block->sides, block->rank}, 0, block->rank) <=
	    TILE * TILE) {
		copy_elements(block, 0, to, from);
		return;
	}
	block->sides[longest] = side / 2;
	copy_block(block, to, from);
	block->sides[longest] = side - side / 2;
	copy_block(block, to + side / 2 * block->to_strides[longest],
	           from + side / 2 * block->from_strides[longest]);
	block->sides[longest] = side;
}

static bool make_row_major(struct array *array, struct error *err)
{
	struct npy_block block = {array->rank, .width = dtype_size(array->dtype)};
	struct shape shape = array_shape(array);
	struct array ordered = *array;

	ordered.data = NULL;
	ordered.fd = -1;
	for (size_t axis = 0; axis < shape.rank; axis++) {
		block.sides[axis] = shape.sides[axis];
		block.to_strides[axis] = block.width * shape_product(shape, axis + 1, shape.rank);
		block.from_strides[axis] = block.width * shape_product(shape, 0, axis);
	}
	bool ok = array_allocate(&ordered, err);
	if (ok)
		copy_block(&block, ordered.data, array->data);
	array_replace(array, &ordered);
	return ok;
}

static bool check_length(uint64_t length, const struct array *array, struct error *err)
{
	return length == array->size ||
	       error_set(err, ERR_INVALID,
	                 "it %s: the shape %s needs %" PRIu64 " bytes of data, and it has %" PRIu64,
	                 length < array->size ? "is truncated" : "holds more than one array's data",
	                 shape_text(array_shape(array)).text, array->size, length);
}

bool npy_read(struct array *array, struct error *err)
{
	struct npy_header header;
	struct array *found = &header.array;

	if (!read_header(array, &header, err) ||
	    !check_length(array->size - found->offset, found, err))
		return false;
	found->fd = array->fd;
	found->offset += array->offset;
	found->is_copy = array->is_copy;
	*array = *found;

	bool transposes = header.is_fortran && array->rank > 1 && array->size;
	if (!transposes && !header.is_big_endian)
		return true;
	if (!array_load(array, err))
		return false;
	if (header.is_big_endian)
		swap_bytes(array);
	return !transposes || make_row_major(array, err);
}

/* NumPy cannot load f1, though ml_dtypes saves it. It does know the name, once that is imported. */
static void print_descr(struct bytes *out, enum dtype dtype)
{
	if (dtype == DTYPE_FLOAT8_E5M2)
		bytes_append_string(out, dtype_names[dtype]);
	else
		bytes_printf(out, "%c%s", dtype_size(dtype) > 1 ? '<' : '|', codes[dtype]);
}

void npy_print_header(struct bytes *out, const struct array *array)
{
	uint16_t length = NPY_HEADER_BYTES - MAGIC_BYTES - 2 - sizeof(length);

	bytes_append(out, NPY_MAGIC "\x01", MAGIC_BYTES + 2);
	bytes_append(out, &length, sizeof(length));
	bytes_append_string(out, "{'descr': '");
	print_descr(out, array->dtype);
	bytes_append_string(out, "', 'fortran_order': False, 'shape': (");
	for (size_t i = 0; i < array->rank; i++)
		bytes_printf(out, "%" PRIu64 ",", array->sides[i]);
	bytes_append_string(out, "), }");
	bytes_printf(out, "%*s\n", NPY_HEADER_BYTES - 1 - (int)out->size, "");
}
