/* A zip of .npy files. minizip keeps the directory. It says where a member's data lies, so what is
 * stored can stay in the file, and libdeflate can check and inflate several times faster. */
#include <fcntl.h>
#include <libdeflate.h>
#include <minizip/unzip.h>
#include <minizip/zip.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/formats/archive.h"
#include "client/formats/npy.h"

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

/* Narrows the file's bytes to those of a member. */
static bool locate(unzFile zip, const unz64_file_pos *place, unz_file_info64 *info,
                   struct array *bytes, struct error *err)
{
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
	if (unzOpenCurrentFile2(zip, NULL, NULL, true))
		return damaged(err, "the array's entry disagrees with its list");

	uint64_t offset = unzGetCurrentFileZStreamPos64(zip);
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
