/* A zip of .npy files. minizip lists and writes the members. Their data is read here, so that what
 * is stored can stay in the file, and libdeflate can check and inflate it. */
#include <fcntl.h>
#include <libdeflate.h>
#include <minizip/unzip.h>
#include <minizip/zip.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "client/lib/formats/archive.h"
#include "client/lib/formats/npy.h"

#define SUFFIX ".npy"
#define CHUNK_BYTES (256 * KIB)

enum { IS_ENCRYPTED = BIT(0), HAS_UTF8_NAME = BIT(11) };

static void *open_stream(UNUSED void *opaque, const void *fd, int mode)
{
	int copy = fcntl(*(const int *)fd, F_DUPFD_CLOEXEC, 0);
	FILE *stream = copy < 0 ? NULL : fdopen(copy, mode & ZLIB_FILEFUNC_MODE_WRITE ? "w" : "r");

	if (!stream && copy >= 0)
		close(copy);
	return stream;
}

/* With these, minizip takes the address of a descriptor in the place of a path. */
static zlib_filefunc64_def stream_calls(void)
{
	zlib_filefunc64_def calls;

	fill_fopen64_filefunc(&calls);
	calls.zopen64_file = open_stream;
	return calls;
}

static bool damaged(struct error *err, const char *cause)
{
	return error_set(err, ERR_INVALID, "the .npz is damaged: %s", cause);
}

/* `places` gets an unz64_file_pos for each key. */
static bool list_keys(unzFile zip, struct arena *arena, struct archive_keys *keys,
                      struct bytes *places, struct error *err)
{
	char *name = allocate(UINT16_MAX + 1);
	struct bytes names = {0};
	unz_global_info64 global = {0};
	unz64_file_pos place;
	bool ok = !unzGetGlobalInfo64(zip, &global);

	for (uint64_t i = 0; ok && i < global.number_entry; i++) {
		ok = !(i ? unzGoToNextFile(zip) : unzGoToFirstFile(zip)) &&
		     !unzGetCurrentFileInfo64(zip, NULL, name, UINT16_MAX + 1, NULL, 0, NULL, 0) &&
		     !unzGetFilePos64(zip, &place);

		const char *dot = strrchr(name, '.');
		if (!ok || !dot || strcmp(dot, SUFFIX) != 0)
			continue;
		const char *key = arena_copy(arena, name, (size_t)(dot - name));
		bytes_append(&names, &key, sizeof(key));
		bytes_append(places, &place, sizeof(place));
	}
	*keys = (struct archive_keys){arena_copy(arena, bytes_string(&names), names.size),
	                              names.size / sizeof(char *)};
	bytes_free(&names);
	free(name);
	return ok || damaged(err, "its list of arrays cannot be read");
}

/* The number that `size` little-endian bytes of the file spell, or 0 past its end. */
static uint64_t number_at(int fd, uint64_t offset, size_t size)
{
	uint64_t number = 0;

	return file_read_at(fd, &number, size, offset) ? number : 0;
}

/* From 4 GiB on, a member's sizes and place are in an extra field of its record. minizip 1.1 skips
 * that on 64-bit machines, so they are read here. Gives the offset of the member's own header. */
static uint64_t read_extent(int fd, uint64_t record, unz_file_info64 *info)
{
	enum {
		SIZE_AT = 24,
		COMPRESSED_SIZE_AT = 20,
		HEADER_AT = 42,
		NAME_AT = 46,
		ZIP64_FIELD = 1
	};
	uint64_t values[] = {number_at(fd, record + SIZE_AT, 4),
	                     number_at(fd, record + COMPRESSED_SIZE_AT, 4),
	                     number_at(fd, record + HEADER_AT, 4)};
	uint64_t at = record + NAME_AT + info->size_filename;
	uint64_t end = at + info->size_file_extra;

	while (at < end && number_at(fd, at, 2) != ZIP64_FIELD)
		at += 4 + number_at(fd, at + 2, 2);
	at += 4;
	for (size_t i = 0; i < ARRAY_LENGTH(values); i++) {
		if (values[i] == UINT32_MAX && at < end) {
			values[i] = number_at(fd, at, 8);
			at += 8;
		}
	}
	info->uncompressed_size = values[0];
	info->compressed_size = values[1];
	return values[2];
}

/* Narrows the file's bytes to those of a member. */
static bool locate(unzFile zip, const unz64_file_pos *place, unz_file_info64 *info,
                   struct array *bytes, struct error *err)
{
	enum { MAGIC = 0x04034b50, NAME_SIZE_AT = 26, EXTRA_SIZE_AT = 28, NAME_AT = 30 };

	if (unzGoToFilePos64(zip, place) ||
	    unzGetCurrentFileInfo64(zip, info, NULL, 0, NULL, 0, NULL, 0))
		return damaged(err, "its list of arrays cannot be read");
	if (info->flag & IS_ENCRYPTED)
		return error_set(err, ERR_INVALID, "it is encrypted");
	if (info->compression_method && info->compression_method != Z_DEFLATED)
		return error_set(
		        err, ERR_INVALID,
		        "it is compressed by zip's method %lu; save it with numpy.savez or "
		        "numpy.savez_compressed",
		        info->compression_method);

	uint64_t header = read_extent(bytes->fd, place->pos_in_zip_directory, info);
	if (number_at(bytes->fd, header, 4) != MAGIC)
		return damaged(err, "the array is not where its list says");

	uint64_t offset = header + NAME_AT + number_at(bytes->fd, header + NAME_SIZE_AT, 2) +
	                  number_at(bytes->fd, header + EXTRA_SIZE_AT, 2);
	if (offset > bytes->size || info->compressed_size > bytes->size - offset ||
	    info->uncompressed_size / MAX_DEFLATE_RATIO > info->compressed_size)
		return damaged(err, "the array has less data than it should");
	bytes->offset = offset;
	bytes->size = info->compressed_size;
	return true;
}

static bool sum_stored(const struct array *bytes, uint32_t *sum, struct error *err)
{
	char *chunk = allocate(CHUNK_BYTES);
	bool ok = true;

	for (uint64_t done = 0; ok && done < bytes->size; done += CHUNK_BYTES) {
		size_t size = MIN(CHUNK_BYTES, bytes->size - done);

		ok = array_read_part(bytes->fd, chunk, size, bytes->offset + done, err);
		*sum = libdeflate_crc32(*sum, chunk, size);
	}
	free(chunk);
	return ok;
}

static bool decompress(struct array *bytes, uint64_t size, uint32_t *sum, struct error *err)
{
	struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
	struct array plain = {DTYPE_UINT8, 1, {size}, .fd = -1};
	bool ok = (decompressor || error_set(err, ERR_OUT_OF_MEMORY, "cannot inflate it: %m")) &&
	          array_load(bytes, err) && array_allocate(&plain, err) &&
	          (!libdeflate_deflate_decompress(decompressor, bytes->data, bytes->size,
	                                          plain.data, size, NULL) ||
	           damaged(err, "the array cannot be decompressed"));

	if (ok)
		*sum = libdeflate_crc32(0, plain.data, size);
	libdeflate_free_decompressor(decompressor);
	array_unmap(&plain);
	array_replace(bytes, &plain);
	return ok;
}

static bool read_member(const unz_file_info64 *info, struct array *array, struct error *err)
{
	uint32_t sum = 0;

	array->sides[0] = array->size;
	return (info->compression_method ? decompress(array, info->uncompressed_size, &sum, err)
	                                 : sum_stored(array, &sum, err)) &&
	       (sum == info->crc || damaged(err, "the array's checksum is wrong")) &&
	       npy_read(array, err);
}

bool npz_read(struct array *array, const char *key, struct arena *arena, struct archive_keys *keys,
              struct error *err)
{
	zlib_filefunc64_def calls = stream_calls();
	unzFile zip = unzOpen2_64(&array->fd, &calls);
	struct bytes places = {0};
	unz_file_info64 info;
	size_t index;

	if (!zip)
		return damaged(err, "it has no list of arrays at its end, so it may be truncated");
	bool ok = list_keys(zip, arena, keys, &places, err) &&
	          archive_choose(keys, key, &index, err) &&
	          locate(zip, (unz64_file_pos *)places.data + index, &info, array, err);
	unzClose(zip);
	bytes_free(&places);
	return ok && read_member(&info, array, err);
}

static bool write_member(zipFile zip, const char *key, const struct array *array)
{
	static const zip_fileinfo timeless = {.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
	char *name = string_format("%s" SUFFIX, key);
	struct bytes header = {0};

	npy_print_header(&header, array);
	bool ok = !zipOpenNewFileInZip4_64(zip, name, &timeless, NULL, 0, NULL, 0, NULL, 0, 0,
	                                   false, 0, 0, 0, NULL, 0, 0, HAS_UTF8_NAME,
	                                   header.size + array->size >= UINT32_MAX) &&
	          !zipWriteInFileInZip(zip, header.data, (unsigned)header.size);
	for (uint64_t done = 0; ok && done < array->size; done += CHUNK_BYTES)
		ok = !zipWriteInFileInZip(zip, array->data + done,
		                          (unsigned)MIN(CHUNK_BYTES, array->size - done));
	bytes_free(&header);
	free(name);
	return ok && !zipCloseFileInZip(zip);
}

bool npz_write(const struct named_array *arrays, size_t count, int fd, struct error *err)
{
	zlib_filefunc64_def calls = stream_calls();
	zipFile zip = zipOpen2_64(&fd, APPEND_STATUS_CREATE, NULL, &calls);
	bool ok = zip;

	for (size_t i = 0; ok && i < count; i++)
		ok = write_member(zip, arrays[i].key, arrays[i].array);
	if (!ok)
		error_format(err, ERR_INVALID, "cannot write it: %m");
	if (zip && zipClose(zip, NULL) && ok)
		return error_set(err, ERR_INVALID, "cannot write it: %m");
	return ok;
}
