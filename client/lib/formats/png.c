/* Through libpng's full interface: the simplified one re-encodes 16-bit data. */
#include <png.h>
#include <zlib.h>

#include "client/lib/formats/image.h"

enum { NAME_BYTES = sizeof("gAMA") };

/* In the order of image_tags, and then eXIf. libpng passes them on as they are. */
static const png_byte tag_names[N_COLOUR_CHUNKS + 1][NAME_BYTES] = {"gAMA", "cHRM", "sRGB", "cICP",
                                                                    "eXIf"};

/* libpng's own limits are for browsers, and it refuses some common sRGB profiles. */
static void configure(png_structp png)
{
	png_set_user_limits(png, INT32_MAX, INT32_MAX);
	png_set_benign_errors(png, true);
	png_set_option(png, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);
	png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, *tag_names,
	                            ARRAY_LENGTH(tag_names));
}

static void on_error(png_structp png, const char *message)
{
	error_format(png_get_error_ptr(png), ERR_INVALID, "the PNG is damaged: %s", message);
	png_longjmp(png, 1);
}

static void on_warning(UNUSED png_structp png, UNUSED const char *message)
{
}

static void read_bytes(png_structp png, png_bytep to, size_t size)
{
	struct span *rest = png_get_io_ptr(png);

	if (size > rest->size)
		png_error(png, "it is truncated");
	memcpy(to, rest->data, size);
	*rest = (struct span){(const char *)rest->data + size, rest->size - size};
}

static png_bytep row_of(const struct array *image, uint64_t row)
{
	return (png_bytep)image->data + row * (image->size / image->sides[HEIGHT]);
}

static void read_tags(png_structp png, png_infop info, struct arena *arena, struct image_tags *tags)
{
	png_unknown_chunkp chunks;
	png_charp name;
	png_bytep profile;
	png_uint_32 size;

	if (png_get_iCCP(png, info, &name, &(int){0}, &profile, &size))
		tags->profile = (struct span){arena_copy(arena, profile, size), size};
	for (int i = png_get_unknown_chunks(png, info, &chunks) - 1; i >= 0; i--) {
		struct span data = {chunks[i].data, chunks[i].size};

		for (size_t tag = 0; data.size && tag < ARRAY_LENGTH(tag_names); tag++) {
			if (memcmp(chunks[i].name, tag_names[tag], NAME_BYTES) != 0)
				continue;
			if (tag < N_COLOUR_CHUNKS)
				tags->chunks[tag] = (struct span){
				        arena_copy(arena, data.data, data.size), data.size};
			else
				tags->orientation = tags_parse_orientation(data);
		}
	}
}

static bool decode(png_structp png, png_infop info, struct arena *arena, struct array *image,
                   struct image_tags *tags, struct error *err)
{
	const struct span *rest = png_get_io_ptr(png);

	if (setjmp(png_jmpbuf(png)))
		return false;
	configure(png);
	png_read_info(png, info);
	read_tags(png, info, arena, tags);
	/* Before memory is taken on the header's word. */
	if (png_get_rowbytes(png, info) >
	    rest->size * MAX_DEFLATE_RATIO / png_get_image_height(png, info))
		png_error(png, "it is truncated");
	png_set_expand(png); /* palettes, grey below 8 bits, and a transparent colour */
	png_set_swap(png);
	int passes = png_set_interlace_handling(png);
	png_read_update_info(png, info);
	*image = (struct array){
	        png_get_bit_depth(png, info) == 16 ? DTYPE_UINT16 : DTYPE_UINT8,
	        IMAGE_RANK,
	        {png_get_image_height(png, info), png_get_image_width(png, info),
	         png_get_channels(png, info)},
	        .fd = -1,
	};
	if (!array_allocate(image, err))
		return false;
	for (int pass = 0; pass < passes; pass++)
		for (uint64_t row = 0; row < image->sides[HEIGHT]; row++)
			png_read_row(png, row_of(image, row), NULL);
	png_read_end(png, NULL);
	return true;
}

bool png_decode(struct span file, struct arena *arena, struct array *image, struct image_tags *tags,
                struct error *err)
{
	png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_error, on_warning);
	png_infop info = png_create_info_struct(png);

	*image = NO_ARRAY;
	png_set_read_fn(png, &file, read_bytes);
	bool ok = decode(png, info, arena, image, tags, err);
	png_destroy_read_struct(&png, &info, NULL);
	return ok;
}

static void write_bytes(png_structp png, png_bytep data, size_t size)
{
	bytes_append(png_get_io_ptr(png), data, size);
}

static void flush_nothing(UNUSED png_structp png)
{
}

static void write_tags(png_structp png, const struct image_tags *tags, struct span exif)
{
	for (size_t tag = 0; tag < ARRAY_LENGTH(tag_names); tag++) {
		struct span data = tag < N_COLOUR_CHUNKS ? tags->chunks[tag] : exif;

		if (data.size)
			png_write_chunk(png, tag_names[tag], data.data, data.size);
	}
}

static bool encode(png_structp png, png_infop info, const struct array *image,
                   const struct image_tags *tags, struct span exif, struct span profile)
{
	static const int colour_types[] = {0, PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
	                                   PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};

	if (setjmp(png_jmpbuf(png)))
		return false;
	configure(png);
	png_set_IHDR(png, info, image->sides[WIDTH], image->sides[HEIGHT],
	             8 * (int)dtype_size(image->dtype), colour_types[image->sides[CHANNELS]],
	             PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
	/* Several times faster than the defaults, and on photographs about as small. */
	png_set_filter(png, 0, PNG_FILTER_PAETH);
	png_set_compression_strategy(png, Z_RLE);
	if (profile.size)
		png_set_iCCP(png, info, "ICC profile", PNG_COMPRESSION_TYPE_BASE, profile.data,
		             (png_uint_32)profile.size);
	png_write_info(png, info);
	write_tags(png, tags, exif);
	png_set_swap(png);
	for (uint64_t row = 0; row < image->sides[HEIGHT]; row++)
		png_write_row(png, row_of(image, row));
	png_write_end(png, NULL);
	return true;
}

bool png_encode(const struct array *image, const struct image_tags *tags, struct bytes *file,
                struct error *err)
{
	png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, err, on_error, on_warning);
	png_infop info = png_create_info_struct(png);
	struct bytes exif = {0};
	struct bytes profile = {0};

	if (tags->orientation)
		tags_print_orientation(&exif, tags->orientation);
	if (tags->profile.size)
		tags_print_profile(&profile, tags, image->sides[CHANNELS] <= 2);
	png_set_write_fn(png, file, write_bytes, flush_nothing);
	bool ok = encode(png, info, image, tags, bytes_span(&exif), bytes_span(&profile));
	bytes_free(&profile);
	bytes_free(&exif);
	png_destroy_write_struct(&png, &info);
	return ok;
}
