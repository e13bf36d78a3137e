#include "client/lib/formats/image.h"

#include "protocol/number.h"

enum { MAX_SIDE = 1 << 30 };

bool image_check(struct array *image, struct error *err)
{
	struct shape_text shape = shape_text(array_shape(image));

	if (image->rank == 2)
		image->sides[image->rank++] = 1;
	if (image->rank != IMAGE_RANK || !image->size || image->sides[CHANNELS] > 4 ||
	    MAX(image->sides[HEIGHT], image->sides[WIDTH]) > MAX_SIDE)
		return error_set(err, ERR_INVALID,
		                 "an image is [height, width, 1 to 4 channels], not %s",
		                 shape.text);
	if (image->dtype != DTYPE_UINT8 && image->dtype != DTYPE_UINT16 &&
	    dtype_class(image->dtype) != DTYPE_CLASS_FLOAT)
		return error_set(err, ERR_INVALID, "an image holds uint8, uint16 or floats, not %s",
		                 dtype_names[image->dtype]);
	return true;
}

bool image_turn_upright(struct array *image, unsigned orientation, struct error *err)
{
	enum {
		TILE = 64
	}; /* columns at a time, so that the rows they come from stay in the cache */
	bool swaps = orientation >= 5;
	bool from_right = (BIT(2) | BIT(3) | BIT(7) | BIT(8)) & BIT(orientation);
	bool from_bottom = (BIT(3) | BIT(4) | BIT(6) | BIT(7)) & BIT(orientation);
	uint64_t height = image->sides[swaps ? WIDTH : HEIGHT];
	uint64_t width = image->sides[swaps ? HEIGHT : WIDTH];
	uint64_t channels = image->sides[CHANNELS];
	struct array upright = {DTYPE_UINT8, IMAGE_RANK, {height, width, channels}, .fd = -1};

	if (!orientation)
		return true;

	bool ok = array_allocate(&upright, err);
	for (uint64_t first = 0; ok && first < width; first += TILE) {
		for (uint64_t y = 0; y < height; y++) {
			for (uint64_t x = first; x < MIN(first + TILE, width); x++) {
				uint64_t row = swaps ? x : y;
				uint64_t column = swaps ? y : x;

				row = from_bottom ? image->sides[HEIGHT] - 1 - row : row;
				column = from_right ? image->sides[WIDTH] - 1 - column : column;
				memcpy(upright.data + (y * width + x) * channels,
				       image->data +
				               (row * image->sides[WIDTH] + column) * channels,
				       channels);
			}
		}
	}
	array_replace(image, &upright);
	return ok;
}

static double full_scale(enum dtype dtype)
{
	return dtype == DTYPE_UINT8 ? UINT8_MAX : dtype == DTYPE_UINT16 ? UINT16_MAX : 1;
}

static double load(const struct array *image, uint64_t index)
{
	if (image->dtype == DTYPE_UINT8)
		return ((const uint8_t *)image->data)[index];
	if (image->dtype == DTYPE_FLOAT32)
		return ((const float *)image->data)[index];
	return number_load(image->dtype, image->data + index * dtype_size(image->dtype));
}

/* `value` is from 0 to 1. An integer takes what lies outside as the nearer end, and NaN as 0. */
static void store(const struct array *image, uint64_t index, double value)
{
	double level = (value > 0 ? MIN(value, 1) : 0) * full_scale(image->dtype) + 0.5;
	struct error impossible;

	if (image->dtype == DTYPE_UINT8)
		((uint8_t *)image->data)[index] = (uint8_t)level;
	else if (image->dtype == DTYPE_UINT16)
		((uint16_t *)image->data)[index] = (uint16_t)level;
	else if (image->dtype == DTYPE_FLOAT32)
		((float *)image->data)[index] = (float)value;
	else
		number_store(&(struct number){NUMBER_REAL, .real = value}, image->dtype,
		             image->data + index * dtype_size(image->dtype), &impossible);
}

static bool has_alpha(uint64_t channels)
{
	return channels % 2 == 0;
}

static bool is_opaque(const struct array *image)
{
	uint64_t channels = image->sides[CHANNELS];
	uint64_t count = image->size / dtype_size(image->dtype);

	for (uint64_t i = channels - 1; has_alpha(channels) && i < count; i += channels)
		if (load(image, i) < full_scale(image->dtype) * (1 - 0.5 / UINT8_MAX))
			return false;
	return true;
}

bool image_convert(const struct array *image, enum dtype dtype, uint64_t channels,
                   struct array *converted, struct error *err)
{
	uint64_t had = image->sides[CHANNELS];
	uint64_t n_pixels = image->sides[HEIGHT] * image->sides[WIDTH];
	double scale = full_scale(image->dtype);

	*converted = (struct array){
	        dtype, IMAGE_RANK, {image->sides[HEIGHT], image->sides[WIDTH], channels}, .fd = -1};
	if (had > 2 && channels <= 2)
		return error_set(err, ERR_INVALID, "it has colour, which %d channels cannot hold",
		                 (int)channels);
	if (!has_alpha(channels) && !is_opaque(image))
		return error_set(err, ERR_INVALID,
		                 "it has transparent pixels, which %d channels cannot hold",
		                 (int)channels);
	if (!array_allocate(converted, err))
		return false;
	for (uint64_t pixel = 0; pixel < n_pixels; pixel++) {
		for (uint64_t i = 0; i < channels; i++) {
			bool is_alpha = has_alpha(channels) && i == channels - 1;
			uint64_t source = is_alpha ? had - 1 : had > 2 ? i : 0;

			store(converted, pixel * channels + i,
			      is_alpha && !has_alpha(had)
			              ? 1
			              : load(image, pixel * had + source) / scale);
		}
	}
	return true;
}
