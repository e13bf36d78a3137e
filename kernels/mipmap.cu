/* Writes `n_levels` mip levels, end to end, from a source of width x height.
 * Memory-bound: the source is read once, and a third as much is written.
 *
 * A block owns TILE x TILE of the first level and what lies under that in the others. It computes
 * `reach_x` x `reach_y` of the first, PIXELS to a thread, since an odd side takes three taps.
 * Levels come from unrounded, linear values. The last level's also go to `carry`, if that is not
 * null, and with IS_CARRIED the source is such values. */
typedef Type<FORMAT> Channel;
typedef Pack<Channel, CHANNELS> Stored;
typedef Pack<float, 4> Carried;
typedef Pack<float, CHANNELS> Pixel;

enum {
	FULL = FORMAT == UINT8 ? 255 : FORMAT == UINT16 ? 65535 : 1,
	COLORS = CHANNELS < 3 ? 1 : 3,
	WEIGHS_BY_ALPHA = IS_SRGB && CHANNELS > COLORS,
};

__device__ inline float to_linear(float value)
{
	return value <= 0.04045f ? value / 12.92f : __powf((value + 0.055f) / 1.055f, 2.4f);
}

__device__ inline float from_linear(float value)
{
	return value <= 0.0031308f ? value * 12.92f : 1.055f * __powf(value, 1 / 2.4f) - 0.055f;
}

__device__ inline Pixel load(const void *__restrict__ source, u64 index)
{
	Pixel pixel;

	if (IS_CARRIED) {
		Carried carried = ((const Carried *)source)[index];

		memcpy(&pixel, &carried, sizeof(pixel));
		return pixel;
	}
	Stored stored = ((const Stored *)source)[index];
#pragma unroll
	for (int i = 0; i < CHANNELS; i++)
		pixel.at[i] = stored.at[i];
#pragma unroll
	for (int i = 0; IS_SRGB && i < COLORS; i++)
		pixel.at[i] = to_linear(pixel.at[i] * (1.0f / FULL));
	return pixel;
}

__device__ inline Stored encode(Pixel pixel)
{
	Stored stored;

#pragma unroll
	for (int i = 0; i < CHANNELS; i++) {
		float value = pixel.at[i];

		if (IS_SRGB && i < COLORS)
			value = from_linear(value) * FULL;
		stored.at[i] = FORMAT == FLOAT32 ? value : fminf(value + 0.5f, FULL);
	}
	return stored;
}

/* How much of the result's pixel `at` the source's pixel 2 * at + tap covers. */
__device__ inline float weight(unsigned taps, unsigned tap, unsigned at, unsigned side)
{
	if (taps < 3)
		return taps == 1 ? 1 : 0.5f;
	return (tap == 0 ? side / 2 - at : tap == 1 ? side / 2 : at + 1) * (1.0f / side);
}

/* Where all is transparent the colours count equally. Black there would bleed into the visible
 * pixels when the level is filtered. */
template <class Fetch> __device__ inline Pixel average(uint2 taps, uint2 at, uint2 size, Fetch fetch)
{
	Pixel sum = {};
	float weighted[COLORS] = {};

#pragma unroll
	for (unsigned tap = 0; tap < 9; tap++) {
		unsigned x = tap % 3, y = tap / 3;

		if (x >= taps.x || y >= taps.y)
			continue;
		Pixel pixel = fetch(2 * at.x + x, 2 * at.y + y);
		float share = weight(taps.x, x, at.x, size.x) * weight(taps.y, y, at.y, size.y);
#pragma unroll
		for (int i = 0; i < CHANNELS; i++)
			sum.at[i] += share * pixel.at[i];
#pragma unroll
		for (int i = 0; WEIGHS_BY_ALPHA && i < COLORS; i++)
			weighted[i] += share * pixel.at[CHANNELS - 1] * pixel.at[i];
	}
#pragma unroll
	for (int i = 0; WEIGHS_BY_ALPHA && i < COLORS; i++)
		if (sum.at[CHANNELS - 1] != 0)
			sum.at[i] = weighted[i] / sum.at[CHANNELS - 1];
	return sum;
}

__device__ inline unsigned taps_for(unsigned side)
{
	return side == 1 ? 1 : 2 + side % 2;
}

__device__ inline unsigned halve_extent(unsigned extent, unsigned side)
{
	return extent ? (extent + 2 - taps_for(side)) / 2 : 0;
}

/* The part of a level that a block computes. */
struct Patch {
	uint2 size; /* of the whole level */
	uint2 origin;
	uint2 extent;
	unsigned owned; /* its side, at most */

	__device__ uint2 locate(unsigned index) const
	{
		return {origin.x + index % extent.x, origin.y + index / extent.x};
	}

	__device__ void store(Stored *out, Carried *carry, uint2 at, Pixel pixel) const
	{
		u64 index = u64(at.y) * size.x + at.x;
		Carried carried = {};

		if (at.x - origin.x >= owned || at.y - origin.y >= owned)
			return;
		out[index] = encode(pixel);
		memcpy(&carried, &pixel, sizeof(pixel));
		if (carry)
			carry[index] = carried;
	}

	/* All of the next level whose taps lie in this patch. */
	__device__ Patch halve() const
	{
		return {{max(size.x / 2, 1), max(size.y / 2, 1)},
		        {origin.x / 2, origin.y / 2},
		        {halve_extent(extent.x, size.x), halve_extent(extent.y, size.y)},
		        owned / 2};
	}
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
	mipmap(void *levels, void *carry, const void *__restrict__ source, unsigned width, unsigned height,
               unsigned n_levels, unsigned reach_x, unsigned reach_y)
{
	/* Levels take turns in the two parts; the second level has at most half the first's pixels. */
	__shared__ Pixel cache[PIXELS * THREADS * 3 / 2];
	Stored *out = (Stored *)levels;
	Patch patch = {{max(width / 2, 1), max(height / 2, 1)}, {}, {}, TILE};
	unsigned n_tiles_x = (patch.size.x + TILE - 1) / TILE;
	unsigned tile = block_number();

	patch.origin = {tile % n_tiles_x * TILE, tile / n_tiles_x * TILE};
	if (patch.origin.y >= patch.size.y)
		return;
	patch.extent = {min(reach_x, patch.size.x - patch.origin.x), min(reach_y, patch.size.y - patch.origin.y)};

	/* Spare threads repeat the last pixel, so that all loads are issued without a branch. */
	Pixel pixels[PIXELS];
	uint2 places[PIXELS];
	unsigned count = patch.extent.x * patch.extent.y;
#pragma unroll
	for (int i = 0; i < PIXELS; i++) {
		places[i] = patch.locate(min(i * THREADS + threadIdx.x, count - 1));
		pixels[i] = average({TAPS_X, TAPS_Y}, places[i], {width, height},
		                    [&](unsigned x, unsigned y) { return load(source, u64(y) * width + x); });
	}
#pragma unroll
	for (int i = 0; i < PIXELS; i++) {
		cache[i * THREADS + threadIdx.x] = pixels[i];
		if (i * THREADS + threadIdx.x < count)
			patch.store(out, n_levels == 1 ? (Carried *)carry : nullptr, places[i], pixels[i]);
	}

	for (unsigned level = 1; level < n_levels; level++) {
		const Pixel *from = cache + (level % 2 ? 0 : PIXELS * THREADS);
		Pixel *to = cache + (level % 2 ? PIXELS * THREADS : 0);
		Patch above = patch;

		out += u64(above.size.x) * above.size.y;
		patch = above.halve();
		__syncthreads();
		for (unsigned i = threadIdx.x; i < patch.extent.x * patch.extent.y; i += THREADS) {
			uint2 at = patch.locate(i);

			to[i] = average({taps_for(above.size.x), taps_for(above.size.y)}, at, above.size,
			                [&](unsigned x, unsigned y) {
						return from[(y - above.origin.y) * above.extent.x + x - above.origin.x];
					});
			patch.store(out, level + 1 == n_levels ? (Carried *)carry : nullptr, at, to[i]);
		}
	}
}
