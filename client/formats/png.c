/* Through libpng's full interface: the simplified one re-encodes 16-bit data. */
#include <png.h>
#include <zlib.h>

#include "client/formats/image.h"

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

static bool decode(png_structp png, png_infop info, struct array *image, struct error *err)
{
	if (setjmp(png_jmpbuf(png)))
		return false;
	png_read_info(png, info);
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

bool png_decode(struct span file, struct array *image, struct error *err)
{
	png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, err, on_error, on_warning);
	png_infop info = png_create_info_struct(png);

	*image = NO_ARRAY;
	png_set_read_fn(png, &file, read_bytes);
	bool ok = decode(png, info, image, err);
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

static bool encode(png_structp png, png_infop info, const struct array *image)
{
	static const int colour_types[] = {0, PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
	                                   PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};

	if (setjmp(png_jmpbuf(png)))
		return false;
	png_set_user_limits(png, INT32_MAX, INT32_MAX);
	png_set_IHDR(png, info, image->sides[WIDTH], image->sides[HEIGHT],
	             8 * (int)dtype_size(image->dtype), colour_types[image->sides[CHANNELS]],
	             PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
	/* Several times faster than the defaults, and on photographs about as small. */
	png_set_filter(png, 0, PNG_FILTER_PAETH);
	png_set_compression_strategy(png, Z_RLE);
	png_write_info(png, info);
	png_set_swap(png);
	for (uint64_t row = 0; row < image->sides[HEIGHT]; row++)
		png_write_row(png, row_of(image, row));
	png_write_end(png, NULL);
	return true;
}

bool png_encode(const struct array *image, struct bytes *file, struct error *err)
{
	png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, err, on_error, on_warning);
	png_infop info = png_create_info_struct(png);

	png_set_write_fn(png, file, write_bytes, flush_nothing);
	bool ok = encode(png, info, image);
	png_destroy_write_struct(&png, &info);
	return ok;
}
