/* Images as [height, width, channels] arrays of uint8 or uint16, with no change of gamma. */
#pragma once

#include "base/arena.h"
#include "client/lib/formats/tags.h"

#define EXIF_MAGIC "Exif\0" /* and the string's own NUL */

enum { HEIGHT, WIDTH, CHANNELS, IMAGE_RANK };

/* Each gives `image` memory of its own, which the caller closes also after a failure. The tags come
 * zeroed, and their data goes into the arena. A JPEG is turned upright. */
bool png_decode(struct span file, struct arena *arena, struct array *image, struct image_tags *tags,
                struct error *err);
bool jpeg_decode(struct span file, struct arena *arena, struct array *image,
                 struct image_tags *tags, struct error *err);

/* Each takes a mapped image of uint8 or, for PNG, uint16. */
bool png_encode(const struct array *image, const struct image_tags *tags, struct bytes *file,
                struct error *err);
bool jpeg_encode(const struct array *image, const struct image_tags *tags, struct bytes *file,
                 struct error *err);

/* Turns and mirrors a mapped image of uint8 as an EXIF orientation asks. */
bool image_turn_upright(struct array *image, unsigned orientation, struct error *err);
/* Adds colour or alpha, and scales between an integer's range and a float's 0 to 1. */
bool image_convert(const struct array *image, enum dtype dtype, uint64_t channels,
                   struct array *converted, struct error *err);
/* Checks that an array is an image, and gives it a third side if it has two. */
bool image_check(struct array *image, struct error *err);
