#include "client/lib/formats/tags.h"

#include <endian.h>
#include <lcms2.h>
#include <libexif/exif-data.h>
#include <math.h>
#include <stdlib.h>

#include "client/lib/formats/image.h"

enum { N_COLOURS = 3, N_CHROMATICITIES = 8, PNG_UNIT = 100000 };

static bool spans_equal(struct span a, struct span b)
{
	return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

bool tags_equal(const struct image_tags *a, const struct image_tags *b)
{
	for (size_t i = 0; i < N_COLOUR_CHUNKS; i++)
		if (!spans_equal(a->chunks[i], b->chunks[i]))
			return false;
	return spans_equal(a->profile, b->profile) && a->orientation == b->orientation;
}

unsigned tags_parse_orientation(struct span exif)
{
	ExifData *data = exif_data_new();
	struct bytes segment = {0};
	unsigned orientation = 0;

	if (!data)
		return 0;
	bytes_append(&segment, EXIF_MAGIC, sizeof(EXIF_MAGIC));
	bytes_append(&segment, exif.data, exif.size);
	exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
	exif_data_load_data(data, (unsigned char *)segment.data, (unsigned)segment.size);

	const ExifEntry *entry =
	        exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
	if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
		orientation = exif_get_short(entry->data, exif_data_get_byte_order(data));
	if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= sizeof(ExifLong))
		orientation = exif_get_long(entry->data, exif_data_get_byte_order(data));
	exif_data_unref(data);
	bytes_free(&segment);
	return orientation >= 2 && orientation <= 8 ? orientation : 0;
}

void tags_print_orientation(struct bytes *exif, unsigned orientation)
{
	/* A little-endian TIFF header, and a directory of one entry with no other after it. */
	const uint16_t words[] = {0x4949,
	                          42,
	                          8,
	                          0,
	                          1,
	                          EXIF_TAG_ORIENTATION,
	                          EXIF_FORMAT_SHORT,
	                          1,
	                          0,
	                          (uint16_t)orientation,
	                          0,
	                          0,
	                          0};

	bytes_append(exif, words, sizeof(words));
}

/* The number at an index of a chunk of `count`, or `otherwise`. */
static double chunk_number(struct span chunk, size_t count, size_t index, double otherwise)
{
	uint32_t number;

	if (chunk.size != count * sizeof(number))
		return otherwise;
	memcpy(&number, (const char *)chunk.data + index * sizeof(number), sizeof(number));
	return (double)be32toh(number) / PNG_UNIT;
}

static cmsToneCurve *make_srgb_curve(void)
{
	static const double terms[] = {2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045};

	return cmsBuildParametricToneCurve(NULL, 4, terms);
}

/* An ICC profile and then sRGB overrule gAMA and cHRM. */
static bool has_plain_colours(const struct image_tags *tags)
{
	return !tags->profile.size && !tags->chunks[CHUNK_SRGB].size;
}

/* From a colour's stored value to light, or NULL. A profile that is made of tables has none. */
static cmsToneCurve *make_curve(const struct image_tags *tags, size_t colour)
{
	static const cmsTagSignature names[] = {cmsSigRedTRCTag, cmsSigGreenTRCTag,
	                                        cmsSigBlueTRCTag};
	double gamma = chunk_number(tags->chunks[CHUNK_GAMA], 1, 0, 0);

	if (!tags->profile.size)
		return has_plain_colours(tags) && gamma > 0 ? cmsBuildGamma(NULL, 1 / gamma)
		                                            : make_srgb_curve();

	cmsHPROFILE profile =
	        cmsOpenProfileFromMem(tags->profile.data, (unsigned)tags->profile.size);
	if (!profile)
		return NULL;
	bool is_grey = cmsGetColorSpace(profile) == cmsSigGrayData;
	cmsToneCurve *curve =
	        cmsDupToneCurve(cmsReadTag(profile, is_grey ? cmsSigGrayTRCTag : names[colour]));
	cmsCloseProfile(profile);
	return curve;
}

static cmsHPROFILE make_profile(const struct image_tags *tags, bool is_grey)
{
	/* White, red, green and blue, as x and y. */
	static const double srgb[N_CHROMATICITIES] = {0.3127, 0.329, 0.64, 0.33,
	                                              0.3,    0.6,   0.15, 0.06};
	struct span chunk = has_plain_colours(tags) ? tags->chunks[CHUNK_CHRM] : (struct span){0};
	cmsToneCurve *curve = make_curve(tags, 1);
	cmsCIExyY points[N_CHROMATICITIES / 2];

	if (!curve)
		return NULL;
	for (size_t i = 0; i < N_CHROMATICITIES; i += 2)
		points[i / 2] =
		        (cmsCIExyY){chunk_number(chunk, N_CHROMATICITIES, i, srgb[i]),
		                    chunk_number(chunk, N_CHROMATICITIES, i + 1, srgb[i + 1]), 1};

	cmsHPROFILE profile =
	        is_grey ? cmsCreateGrayProfile(cmsD50_xyY(), curve)
	                : cmsCreateRGBProfile(points,
	                                      &(cmsCIExyYTRIPLE){points[1], points[2], points[3]},
	                                      (cmsToneCurve *[]){curve, curve, curve});
	cmsFreeToneCurve(curve);
	return profile;
}

void tags_print_profile(struct bytes *profile, const struct image_tags *tags, bool is_grey)
{
	enum { SPACE_AT = 16, SPACE_BYTES = 4 };
	cmsUInt32Number size = 0;

	if (tags->profile.size >= SPACE_AT + SPACE_BYTES &&
	    !memcmp((const char *)tags->profile.data + SPACE_AT, is_grey ? "GRAY" : "RGB ",
	            SPACE_BYTES)) {
		bytes_append(profile, tags->profile.data, tags->profile.size);
		return;
	}

	bool has_chunks = tags->chunks[CHUNK_GAMA].size || tags->chunks[CHUNK_CHRM].size;
	bool is_needed = tags->profile.size || (has_plain_colours(tags) && has_chunks);
	cmsHPROFILE made = is_needed ? make_profile(tags, is_grey) : NULL;
	if (!made)
		return;
	if (cmsSaveProfileToMem(made, NULL, &size) &&
	    cmsSaveProfileToMem(made, bytes_reserve(profile, size), &size))
		bytes_commit(profile, size);
	cmsCloseProfile(made);
}

bool tags_have_own_curve(const struct image_tags *tags)
{
	/* So the common gamma of 2.2 passes for sRGB. */
	const float tolerance = 0.01F;
	cmsToneCurve *srgb = make_srgb_curve();
	bool is_usable = srgb && !tags->chunks[CHUNK_CICP].size;
	bool differs = false;

	for (size_t colour = 0; is_usable && colour < N_COLOURS; colour++) {
		cmsToneCurve *curve = make_curve(tags, colour);

		is_usable = curve && cmsIsToneCurveMonotonic(curve);
		for (unsigned level = 0; is_usable && level <= UINT8_MAX; level++) {
			float value = (float)level / UINT8_MAX;

			differs |= fabsf(cmsEvalToneCurveFloat(curve, value) -
			                 cmsEvalToneCurveFloat(srgb, value)) > tolerance;
		}
		cmsFreeToneCurve(curve);
	}
	cmsFreeToneCurve(srgb);
	return is_usable && differs;
}

/* Takes one channel through light from one curve to another. Without curves it is only scaled. */
static void recode_channel(const struct array *image, const struct array *converted, size_t channel,
                           const cmsToneCurve *to_light, const cmsToneCurve *from_light)
{
	bool from_bytes = image->dtype == DTYPE_UINT8;
	bool to_bytes = converted->dtype == DTYPE_UINT8;
	unsigned highest = from_bytes ? UINT8_MAX : UINT16_MAX;
	uint64_t count = image->size / dtype_size(image->dtype);
	int *known = allocate((highest + 1) * sizeof(*known)); /* each result plus 1 */

	for (uint64_t i = channel; i < count; i += image->sides[CHANNELS]) {
		unsigned level =
		        from_bytes ? ((uint8_t *)image->data)[i] : ((uint16_t *)image->data)[i];

		if (!known[level]) {
			float value = (float)level / (float)highest;

			if (to_light)
				value = cmsEvalToneCurveFloat(
				        from_light, cmsEvalToneCurveFloat(to_light, value));
			known[level] = 1 + (int)lroundf(fminf(fmaxf(value, 0), 1) *
			                                (to_bytes ? UINT8_MAX : UINT16_MAX));
		}
		if (to_bytes)
			((uint8_t *)converted->data)[i] = (uint8_t)(known[level] - 1);
		else
			((uint16_t *)converted->data)[i] = (uint16_t)(known[level] - 1);
	}
	free(known);
}

static bool recode(const struct image_tags *tags, bool to_srgb, const struct array *image,
                   enum dtype dtype, struct array *converted, struct error *err)
{
	uint64_t n_channels = image->sides[CHANNELS];
	uint64_t n_colours = n_channels > 2 ? N_COLOURS : 1;

	*converted = (struct array){dtype,
	                            IMAGE_RANK,
	                            {image->sides[HEIGHT], image->sides[WIDTH], n_channels},
	                            .fd = -1};
	bool ok = array_allocate(converted, err);
	for (size_t i = 0; ok && i < n_colours; i++) {
		cmsToneCurve *own = make_curve(tags, i);
		cmsToneCurve *srgb = make_srgb_curve();
		cmsToneCurve *from_light =
		        own && srgb ? cmsReverseToneCurve(to_srgb ? srgb : own) : NULL;

		ok = from_light || error_set(err, ERR_INVALID, "its colour profile cannot be used");
		if (ok)
			recode_channel(image, converted, i, to_srgb ? own : srgb, from_light);
		cmsFreeToneCurveTriple((cmsToneCurve *[]){own, srgb, from_light});
	}
	if (ok && n_channels > n_colours)
		recode_channel(image, converted, n_colours, NULL, NULL);
	return ok;
}

bool tags_to_srgb(const struct image_tags *tags, const struct array *image, struct array *converted,
                  struct error *err)
{
	return recode(tags, true, image, DTYPE_UINT16, converted, err);
}

bool tags_from_srgb(const struct image_tags *tags, const struct array *image, enum dtype dtype,
                    struct array *converted, struct error *err)
{
	return recode(tags, false, image, dtype, converted, err);
}
