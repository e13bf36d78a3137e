/* Through libjpeg's own interface: TurboJPEG's knows fewer samplings, and hides the markers. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/formats/image.h"

#include <jerror.h>
#include <jpeglib.h>

enum { QUALITY = 95, MAX_SCANS = 500, EXIF_MARKER = JPEG_APP0 + 1, ICC_MARKER = JPEG_APP0 + 2 };

/* A failure in the library jumps to `escape`, with `err` set. */
struct trap {
	struct jpeg_error_mgr manager;
	jmp_buf escape;
	const char *prefix;
	struct span file;
	struct error *err;
};

static void fail(j_common_ptr jpeg, const char *cause)
{
	struct trap *trap = CONTAINER_OF(jpeg->err, struct trap, manager);

	error_format(trap->err, ERR_INVALID, "%s: %s", trap->prefix, cause);
	longjmp(trap->escape, 1);
}

static void on_error(j_common_ptr jpeg)
{
	char message[JMSG_LENGTH_MAX];

	jpeg->err->format_message(jpeg, message);
	fail(jpeg, message);
}

/* Bytes are also left over when a scan has lost some and the decoder has run out of step. */
static bool skipped_only_padding(j_decompress_ptr jpeg)
{
	const struct trap *trap = CONTAINER_OF(jpeg->err, struct trap, manager);
	const JOCTET *marker = jpeg->src->next_input_byte;
	size_t count = (unsigned)jpeg->err->msg_parm.i[0];

	if (!jpeg->input_scan_number)
		return true;
	if (count > (size_t)(marker - (const JOCTET *)trap->file.data))
		return false;
	while (count && !*(marker - count))
		count--;
	return !count;
}

/* To the library most damage is only a warning, and it goes on with wrong pixels. */
static void on_message(j_common_ptr jpeg, int level)
{
	int code = jpeg->err->msg_code;

	if (level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
	    code == JWRN_NOT_SEQUENTIAL || code == JWRN_BOGUS_ICC)
		return;
	if (code == JWRN_JPEG_EOF)
		fail(jpeg, "it is truncated");
	if (code == JWRN_HIT_MARKER ||
	    (code == JWRN_EXTRANEOUS_DATA && !skipped_only_padding((j_decompress_ptr)jpeg)))
		fail(jpeg, "bytes of its pixel data are missing or wrong");
	if (code != JWRN_EXTRANEOUS_DATA)
		on_error(jpeg);
}

/* Each scan costs a pass over the image, however few bytes it has. */
static void limit_scans(j_common_ptr jpeg)
{
	if (((j_decompress_ptr)jpeg)->input_scan_number > MAX_SCANS)
		fail(jpeg, "it has too many scans");
}

static struct jpeg_error_mgr *set_trap(struct trap *trap)
{
	jpeg_std_error(&trap->manager);
	trap->manager.error_exit = on_error;
	trap->manager.emit_message = on_message;
	return &trap->manager;
}

static JSAMPROW row_of(const struct array *image, uint64_t row)
{
	return (JSAMPROW)image->data + row * image->sides[WIDTH] * image->sides[CHANNELS];
}

static void read_tags(j_decompress_ptr jpeg, struct arena *arena, struct image_tags *tags)
{
	JOCTET *profile = NULL;
	unsigned size = 0;

	for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
		if (marker->marker == EXIF_MARKER && marker->data_length > sizeof(EXIF_MAGIC) &&
		    !memcmp(marker->data, EXIF_MAGIC, sizeof(EXIF_MAGIC))) {
			tags->orientation = tags_parse_orientation(
			        (struct span){marker->data + sizeof(EXIF_MAGIC),
			                      marker->data_length - sizeof(EXIF_MAGIC)});
			break;
		}
	}
	if (jpeg_read_icc_profile(jpeg, &profile, &size))
		tags->profile = (struct span){arena_copy(arena, profile, size), size};
	free(profile);
}

static bool decode(j_decompress_ptr jpeg, struct trap *trap, struct arena *arena,
                   struct array *image, struct image_tags *tags)
{
	static const struct jpeg_progress_mgr watch = {.progress_monitor = limit_scans};

	if (setjmp(trap->escape))
		return false;
	jpeg_create_decompress(jpeg);
	jpeg->progress = arena_copy(arena, &watch, sizeof(watch));
	jpeg_mem_src(jpeg, trap->file.data, trap->file.size);
	jpeg_save_markers(jpeg, EXIF_MARKER, UINT16_MAX);
	jpeg_save_markers(jpeg, ICC_MARKER, UINT16_MAX);
	jpeg_read_header(jpeg, true);
	if (jpeg->out_color_space == JCS_CMYK)
		return error_set(trap->err, ERR_INVALID, "the JPEG is in CMYK; save it in RGB");
	if (jpeg->out_color_space != JCS_GRAYSCALE)
		jpeg->out_color_space = JCS_RGB;
	read_tags(jpeg, arena, tags);
	jpeg_start_decompress(jpeg);
	*image = (struct array){DTYPE_UINT8,
	                        IMAGE_RANK,
	                        {jpeg->output_height, jpeg->output_width, jpeg->output_components},
	                        .fd = -1};
	if (!array_allocate(image, trap->err))
		return false;
	while (jpeg->output_scanline < jpeg->output_height)
		jpeg_read_scanlines(jpeg, &(JSAMPROW){row_of(image, jpeg->output_scanline)}, 1);
	jpeg_finish_decompress(jpeg);
	return true;
}

bool jpeg_decode(struct span file, struct arena *arena, struct array *image,
                 struct image_tags *tags, struct error *err)
{
	struct trap trap = {.prefix = "the JPEG is damaged", .file = file, .err = err};
	struct jpeg_decompress_struct jpeg = {.err = set_trap(&trap)};

	*image = NO_ARRAY;
	bool ok = decode(&jpeg, &trap, arena, image, tags);
	if (!ok && (trap.manager.msg_code == JERR_BAD_PRECISION ||
	            trap.manager.msg_code == JERR_SOF_UNSUPPORTED))
		error_format(err, ERR_INVALID,
		             "the JPEG is lossless or has over 8 bits; save it as a PNG");
	jpeg_destroy_decompress(&jpeg);
	ok = ok && image_turn_upright(image, tags->orientation, err);
	tags->orientation = 0;
	return ok;
}

static bool encode(j_compress_ptr jpeg, struct trap *trap, const struct array *image,
                   struct span exif, struct span profile, FILE *stream)
{
	if (setjmp(trap->escape))
		return false;
	jpeg_create_compress(jpeg);
	jpeg_stdio_dest(jpeg, stream);
	jpeg->image_width = image->sides[WIDTH];
	jpeg->image_height = image->sides[HEIGHT];
	jpeg->input_components = (int)image->sides[CHANNELS];
	jpeg->in_color_space = image->sides[CHANNELS] == 1 ? JCS_GRAYSCALE : JCS_RGB;
	jpeg_set_defaults(jpeg);
	jpeg_set_quality(jpeg, QUALITY, true);
	jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1; /* 4:4:4 */
	jpeg_start_compress(jpeg, true);
	if (exif.size)
		jpeg_write_marker(jpeg, EXIF_MARKER, exif.data, exif.size);
	if (profile.size)
		jpeg_write_icc_profile(jpeg, profile.data, profile.size);
	while (jpeg->next_scanline < jpeg->image_height)
		jpeg_write_scanlines(jpeg, &(JSAMPROW){row_of(image, jpeg->next_scanline)}, 1);
	jpeg_finish_compress(jpeg);
	return true;
}

static ssize_t append_to_file(void *file, const char *data, size_t size)
{
	bytes_append(file, data, size);
	return (ssize_t)size;
}

bool jpeg_encode(const struct array *image, const struct image_tags *tags, struct bytes *file,
                 struct error *err)
{
	struct trap trap = {.prefix = "cannot make a JPEG", .err = err};
	struct jpeg_compress_struct jpeg = {.err = set_trap(&trap)};
	FILE *stream = fopencookie(file, "w", (cookie_io_functions_t){.write = append_to_file});
	struct bytes exif = {0};
	struct bytes profile = {0};

	if (!stream)
		return error_set(err, ERR_OUT_OF_MEMORY, "cannot make a JPEG: %m");
	if (tags->orientation) {
		bytes_append(&exif, EXIF_MAGIC, sizeof(EXIF_MAGIC));
		tags_print_orientation(&exif, tags->orientation);
	}
	tags_print_profile(&profile, tags, image->sides[CHANNELS] == 1);
	bool ok = encode(&jpeg, &trap, image, bytes_span(&exif), bytes_span(&profile), stream);
	jpeg_destroy_compress(&jpeg);
	fclose(stream);
	bytes_free(&profile);
	bytes_free(&exif);
	return ok;
}
