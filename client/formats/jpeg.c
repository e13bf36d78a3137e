#include <turbojpeg.h>

#include "client/formats/image.h"

enum { QUALITY = 95 };

static int pixel_format(const struct array *image)
{
	return image->sides[CHANNELS] == 1 ? TJPF_GRAY : TJPF_RGB;
}

static bool decode(tjhandle decoder, struct span file, struct array *image, struct error *err)
{
	int width = 0;
	int height = 0;
	int subsampling;
	int space;

	if (tjDecompressHeader3(decoder, file.data, file.size, &width, &height, &subsampling,
	                        &space) ||
	    !width)
		return error_set(err, ERR_INVALID, "the JPEG is damaged: %s",
		                 tjGetErrorStr2(decoder));
	if (space == TJCS_CMYK || space == TJCS_YCCK)
		return error_set(err, ERR_INVALID, "the JPEG is in CMYK; save it in RGB");
	*image = (struct array){
	        DTYPE_UINT8, IMAGE_RANK, {height, width, space == TJCS_GRAY ? 1 : 3}, .fd = -1};
	/* To the library a truncated file is only a warning, and the rest of the image is grey. */
	return array_allocate(image, err) &&
	       (!tjDecompress2(decoder, file.data, file.size, (unsigned char *)image->data, width,
	                       0, height, pixel_format(image),
	                       TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS) ||
	        error_set(err, ERR_INVALID, "the JPEG is damaged: %s", tjGetErrorStr2(decoder)));
}

bool jpeg_decode(struct span file, struct array *image, struct error *err)
{
	tjhandle decoder = tjInitDecompress();

	*image = NO_ARRAY;
	bool ok = decode(decoder, file, image, err);
	tjDestroy(decoder);
	return ok;
}

bool jpeg_encode(const struct array *image, struct bytes *file, struct error *err)
{
	tjhandle encoder = tjInitCompress();
	unsigned char *encoded = NULL;
	unsigned long size = 0;
	bool ok = !tjCompress2(encoder, (unsigned char *)image->data, (int)image->sides[WIDTH], 0,
	                       (int)image->sides[HEIGHT], pixel_format(image), &encoded, &size,
	                       image->sides[CHANNELS] == 1 ? TJSAMP_GRAY : TJSAMP_444, QUALITY, 0);

	if (ok)
		bytes_append(file, encoded, size);
	else
		error_format(err, ERR_INVALID, "cannot make a JPEG: %s", tjGetErrorStr2(encoder));
	tjFree(encoded);
	tjDestroy(encoder);
	return ok;
}
