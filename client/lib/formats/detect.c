#include "client/lib/formats/detect.h"

#include <stdio.h>

#include "base/utf8.h"
#include "client/lib/formats/npy.h"
#include "client/lib/formats/rows.h"
#include "client/lib/formats/table.h"
#include "client/lib/formats/text.h"

#define SAMPLE_BYTES (64 * KIB)
#define ZIP_MAGIC "PK\3\4"
#define MAGIC(bytes, offset) bytes, sizeof(bytes) - 1, offset

/* Raw elements can start with anything, so only a magic of three bytes or more counts. */
static const struct kind {
	enum format format;
	const char *description;
	const char *extensions; /* each between spaces */
	const char *magic;
	size_t magic_size;
	size_t offset;
} kinds[] = {
        {FORMAT_NPY, "a .npy file", " npy ", MAGIC(NPY_MAGIC, 0)},
        {FORMAT_NPZ, "a .npz file", " npz ", MAGIC("", 0)},
        {FORMAT_SAFETENSORS, "a .safetensors file", " safetensors ", MAGIC("\0\0\0\0{\"", 4)},
        {FORMAT_TABLE, "a table in text", " csv tsv txt ", MAGIC("", 0)},
        {FORMAT_PNG, "a PNG", " png ", MAGIC("\x89PNG", 0)},
        {FORMAT_JPEG, "a JPEG", " jpg jpeg jpe jfif ", MAGIC("\xff\xd8\xff", 0)},
        {FORMAT_FOREIGN, "a zip archive, such as PyTorch and Excel write", " zip ",
         MAGIC(ZIP_MAGIC, 0)},
        {FORMAT_FOREIGN, "a MATLAB file", " mat ", MAGIC("MATLAB ", 0)},
        {FORMAT_FOREIGN, "an HDF5 file", " h5 hdf5 ", MAGIC("\x89HDF\r\n", 0)},
        {FORMAT_FOREIGN, "a NetCDF file", " nc ", MAGIC("CDF\1", 0)},
        {FORMAT_FOREIGN, "a NetCDF file", "", MAGIC("CDF\2", 0)},
        {FORMAT_FOREIGN, "a FITS file", " fits ", MAGIC("SIMPLE  =", 0)},
        {FORMAT_FOREIGN, "a Parquet file", " parquet ", MAGIC("PAR1", 0)},
        {FORMAT_FOREIGN, "an Arrow file", " arrow feather ", MAGIC("ARROW1", 0)},
        {FORMAT_FOREIGN, "a GGUF file", " gguf ", MAGIC("GGUF", 0)},
        {FORMAT_FOREIGN, "an SQLite database", " sqlite ", MAGIC("SQLite format 3", 0)},
        {FORMAT_FOREIGN, "a PyTorch file", " pt pth ", MAGIC("\x80\2\x8a\nl\xfc", 0)},
        {FORMAT_FOREIGN, "a Python pickle", " pkl pickle ", MAGIC("\x80\4\x95", 0)},
        {FORMAT_FOREIGN, "a Python pickle", "", MAGIC("\x80\5\x95", 0)},
        {FORMAT_FOREIGN, "an Office file", " xls xlsx ods ", MAGIC("\xd0\xcf\x11\xe0\xa1\xb1", 0)},
        {FORMAT_FOREIGN, "a PDF file", " pdf ", MAGIC("%PDF-", 0)},
        {FORMAT_FOREIGN, "a Git LFS pointer (run git lfs pull)", "",
         MAGIC("version https://git-lfs", 0)},
        {FORMAT_FOREIGN, "a JSON file", " json ", MAGIC("", 0)},
        {FORMAT_FOREIGN, "a gzip file", " gz tgz ", MAGIC("\x1f\x8b\x08", 0)},
        {FORMAT_FOREIGN, "a bzip2 file", " bz2 ", MAGIC("1AY&SY", 4)},
        {FORMAT_FOREIGN, "an xz file", " xz ", MAGIC("\3757zXZ", 0)},
        {FORMAT_FOREIGN, "a Zstandard file", " zst ", MAGIC("\x28\xb5\x2f\xfd", 0)},
        {FORMAT_FOREIGN, "a 7-Zip archive", " 7z ", MAGIC("7z\xbc\xaf", 0)},
        {FORMAT_FOREIGN, "a tar archive", " tar ", MAGIC("ustar", 257)},
        {FORMAT_FOREIGN, "a WAV sound", " wav ", MAGIC("WAVEfmt ", 8)},
        {FORMAT_FOREIGN, "a GIF image", " gif ", MAGIC("GIF8", 0)},
        {FORMAT_FOREIGN, "a TIFF image", " tif tiff ", MAGIC("II*\0", 0)},
        {FORMAT_FOREIGN, "a TIFF image", "", MAGIC("MM\0*", 0)},
        {FORMAT_FOREIGN, "a WebP image", " webp ", MAGIC("WEBPVP8", 8)},
        {FORMAT_FOREIGN, "an OpenEXR image", " exr ", MAGIC("v/1\1", 0)},
        {FORMAT_FOREIGN, "a Radiance image", " hdr ", MAGIC("#?RADIANCE", 0)},
        {FORMAT_FOREIGN, "a HEIC or AVIF image, or a video", " heic avif ", MAGIC("ftyp", 4)},
        {FORMAT_FOREIGN, "a DICOM image", " dcm ", MAGIC("DICM", 128)},
        {FORMAT_FOREIGN, "a Netpbm image", " ppm pgm ", MAGIC("", 0)},
        {FORMAT_FOREIGN, "a BMP image", " bmp ", MAGIC("", 0)},
};

const char *format_extension(const char *path)
{
	const char *dot = strrchr(basename(path), '.');

	return dot ? dot + 1 : "";
}

static bool has_extension(const char *path, const char *extensions)
{
	const char *extension = format_extension(path);
	char word[16];
	locale_t callers = c_locale_enter(); /* in Turkish, I is not the capital of i */
	bool found = !strchr(extension, ' ') &&
	             snprintf(word, sizeof(word), " %s ", extension) < (int)sizeof(word) &&
	             strcasestr(extensions, word);

	c_locale_leave(callers);
	return found;
}

static const struct kind *kind_of_path(const char *path)
{
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		if (has_extension(path, kinds[i].extensions))
			return &kinds[i];
	return NULL;
}

enum format format_of_path(const char *path)
{
	const struct kind *kind = kind_of_path(path);

	return kind ? kind->format : FORMAT_RAW;
}

static bool has_at(const struct bytes *sample, const void *magic, size_t size, size_t offset)
{
	return size && offset + size <= sample->size && !memcmp(sample->data + offset, magic, size);
}

/* Whether it is a zip whose first member is a .npy. */
static bool starts_as_npz(const struct bytes *sample)
{
	enum { NAME_LENGTH_AT = 26, NAME_AT = 30 };
	uint16_t length;

	if (sample->size < NAME_AT || !has_at(sample, MAGIC(ZIP_MAGIC, 0)))
		return false;
	memcpy(&length, sample->data + NAME_LENGTH_AT, sizeof(length));
	return has_at(sample, MAGIC(".npy", NAME_AT + length - strlen(".npy")));
}

/* The two letters that start these are too few by themselves. */
static const char *name_simple_image(const struct bytes *sample, uint64_t file_size)
{
	int length = 0;

	if (has_at(sample, MAGIC("BM", 0)) && has_at(sample, &file_size, sizeof(file_size), 2))
		return ".bmp";
	sscanf(sample->data, "P%*1[56]%*1[\n ]%*1[#123456789]%n", &length);
	return length ? ".ppm" : "";
}

static const struct kind *kind_of_content(const struct bytes *sample, uint64_t file_size)
{
	if (starts_as_npz(sample))
		return kind_of_path(".npz");
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		if (has_at(sample, kinds[i].magic, kinds[i].magic_size, kinds[i].offset))
			return &kinds[i];
	return kind_of_path(name_simple_image(sample, file_size));
}

/* Any encoding will do, since names and titles are skipped. DOS ends a file with ^Z. */
static bool is_text(const struct bytes *sample)
{
	for (size_t i = 0; i < sample->size; i++)
		if ((unsigned char)sample->data[i] < ' ' &&
		    (!sample->data[i] || !strchr("\t\n\r\x1a", sample->data[i])))
			return false;
	return true;
}

/* Whether it is lines of UTF-8, and long enough for that to be no accident. */
static bool is_prose(const struct bytes *sample)
{
	enum { MIN_BYTES = 16, MAX_CHARACTER_BYTES = 4 };
	const char *end = sample->data + sample->size;
	const char *at = sample->data;

	for (size_t length; at < end && (length = utf8_length(at, end));)
		at += length;
	return sample->size >= MIN_BYTES && end - at < MAX_CHARACTER_BYTES &&
	       strchr(sample->data, '\n');
}

/* Of text. Bytes such as "1234" are as likely to be raw. */
static bool has_numbers(const struct bytes *sample)
{
	size_t size = sample->size;

	/* A long line may have been cut in the middle of a number. */
	while (size >= SAMPLE_BYTES / 4 && !strchr(SEPARATORS "\r\n", sample->data[size - 1]))
		size--;
	return strpbrk(sample->data, SEPARATORS "\r\n") &&
	       table_has_row((struct span){sample->data, size});
}

/* Of a file whose name says nothing. */
static bool detect_text(const char *path, struct bytes *sample, bool wants_bytes,
                        enum format *format, struct error *err)
{
	struct error ignored;

	text_to_utf8(sample, &ignored);
	if (!is_text(sample))
		return true;

	bool is_table = has_numbers(sample);
	if (is_table && has_extension(path, " bin raw "))
		return error_set(err, ERR_INVALID,
		                 "it holds numbers in text, but is named as raw data; rename it to "
		                 ".txt, or " RAW_HINT);
	if (is_table || (!wants_bytes && is_prose(sample)))
		*format = FORMAT_TABLE;
	return true;
}

static bool detect_by_name(const struct kind *named, struct bytes *sample, struct error *err)
{
	struct error ignored;

	/* Its header may be empty, or start with a space. */
	if (named->format == FORMAT_SAFETENSORS && has_at(sample, MAGIC("{", 8)))
		return true;
	if (named->format != FORMAT_TABLE)
		return error_set(err, ERR_INVALID, "it is not %s: it %s", named->description,
		                 sample->size ? "does not start like one" : "is empty");
	text_to_utf8(sample, &ignored);
	return is_text(sample) ||
	       error_set(err, ERR_INVALID,
	                 "it is binary, or UTF-16 with no byte-order mark, which gpud does not "
	                 "decode; save it as UTF-8, or " RAW_HINT);
}

static bool detect(const char *path, struct bytes *sample, uint64_t file_size, bool wants_bytes,
                   enum format *format, struct error *err)
{
	const struct kind *named = kind_of_path(path);
	bool is_named_zip = named && named->format == FORMAT_NPZ && !strncmp(sample->data, "PK", 2);
	const struct kind *found = is_named_zip ? named : kind_of_content(sample, file_size);
	/* A table's first column may well be called PAR1. */
	bool is_named_table =
	        named && named->format == FORMAT_TABLE && is_text(sample) && has_numbers(sample);
	const struct kind *kind = found && !is_named_table ? found : named;

	*format = kind && kind->format != FORMAT_FOREIGN ? kind->format : FORMAT_RAW;
	if (!kind)
		return detect_text(path, sample, wants_bytes, format, err);
	if (kind->format != FORMAT_FOREIGN)
		return found || detect_by_name(named, sample, err);
	return (wants_bytes && named && named->format == FORMAT_FOREIGN) ||
	       error_set(
	               err, ERR_INVALID,
	               "it is %s, which gpud does not decode; save the array as .npy, or " RAW_HINT,
	               kind->description);
}

bool format_detect(const char *path, const struct array *file, bool wants_bytes,
                   enum format *format, struct error *err)
{
	size_t size = MIN(file->size, SAMPLE_BYTES);
	struct bytes sample = {0};
	bool ok = array_read_part(file->fd, bytes_reserve(&sample, size), size, 0, err);

	bytes_commit(&sample, size);
	ok = ok && detect(path, &sample, file->size, wants_bytes, format, err);
	bytes_free(&sample);
	return ok;
}
