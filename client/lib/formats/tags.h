/* What an image's file says about how to show its pixels. The pixels themselves are left alone, and
 * the tags go on to the images that are made from them. */
#pragma once

#include "base/bytes.h"
#include "client/lib/formats/array.h"

/* PNG's chunks about colour, other than its ICC profile. */
enum { CHUNK_GAMA, CHUNK_CHRM, CHUNK_SRGB, CHUNK_CICP, N_COLOUR_CHUNKS };

/* Zeroed, there are none. */
struct image_tags {
	struct span profile; /* ICC */
	struct span chunks[N_COLOUR_CHUNKS];
	unsigned orientation; /* as in EXIF, from 2 to 8, or 0 for upright */
};

bool tags_equal(const struct image_tags *a, const struct image_tags *b);

/* Takes EXIF data from its TIFF header on. Gives 0 if it is damaged, as viewers do. */
unsigned tags_parse_orientation(struct span exif);
void tags_print_orientation(struct bytes *exif, unsigned orientation);

/* Appends an ICC profile that says the same of an image in grey or in colour, if one is needed. */
void tags_print_profile(struct bytes *profile, const struct image_tags *tags, bool is_grey);

/* Whether the stored values stand for clearly other amounts of light than they would in sRGB. */
bool tags_have_own_curve(const struct image_tags *tags);
/* These two turn a mapped image from that curve to uint16 with sRGB's, and back to `dtype`. */
bool tags_to_srgb(const struct image_tags *tags, const struct array *image, struct array *converted,
                  struct error *err);
bool tags_from_srgb(const struct image_tags *tags, const struct array *image, enum dtype dtype,
                    struct array *converted, struct error *err);
