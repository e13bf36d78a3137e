/* The twin of kernels/mipmap.cu, which has the contract. */
layout(local_size_x = THREADS) in;
layout(push_constant) uniform Arguments {
	Memory levels, carry;
	ConstMemory source;
	uint width, height, n_levels, reach_x, reach_y;
};

#if FORMAT == FLOAT32
#define Channel float
#define Channels vec4
const float FULL = 1;
#elif FORMAT == UINT16
#define Channel uint16_t
#define Channels u16vec4
const float FULL = 65535;
#else
#define Channel uint8_t
#define Channels u8vec4
const float FULL = 255;
#endif

POINTER(One, Channel, BYTES(FORMAT));
POINTER(Four, Channels, 4 * BYTES(FORMAT));
POINTER(Carried, vec4, 16);

const int COLORS = CHANNELS < 3 ? 1 : 3;
const bool WEIGHS_BY_ALPHA = IS_SRGB == 1 && CHANNELS > COLORS;

shared vec4 cache[PIXELS * THREADS * 3 / 2];

float to_linear(float value)
{
	return value <= 0.04045 ? value / 12.92 : pow((value + 0.055) / 1.055, 2.4);
}

float from_linear(float value)
{
	return value <= 0.0031308 ? value * 12.92 : 1.055 * pow(value, 1 / 2.4) - 0.055;
}

vec4 load(u64 index)
{
#if IS_CARRIED
	return AT(Carried, source, index);
#else
	vec4 pixel = vec4(0);

#if CHANNELS == 4
	pixel = vec4(AT(Four, source, index));
#else
	UNROLL for (int i = 0; i < CHANNELS; i++)
		pixel[i] = float(AT(One, source, index * CHANNELS + i));
#endif
	UNROLL for (int i = 0; i < COLORS * IS_SRGB; i++)
		pixel[i] = to_linear(pixel[i] * (1 / FULL));
	return pixel;
#endif
}

vec4 encode(vec4 pixel)
{
	UNROLL for (int i = 0; i < COLORS * IS_SRGB; i++)
		pixel[i] = from_linear(pixel[i]) * FULL;
	return FORMAT == FLOAT32 ? pixel : min(pixel + 0.5, FULL);
}

float weight(uint taps, uint tap, uint at, uint side)
{
	if (taps < 3)
		return taps == 1 ? 1 : 0.5;
	return float(tap == 0 ? side / 2 - at : tap == 1 ? side / 2 : at + 1) * (1 / float(side));
}

uvec2 taps_for(uvec2 size)
{
	return mix(2 + size % 2, uvec2(1), equal(size, uvec2(1)));
}

struct Patch {
	uvec2 size;
	uvec2 origin;
	uvec2 extent;
	uint owned;
};

uvec2 locate(Patch part, uint index)
{
	return part.origin + uvec2(index % part.extent.x, index / part.extent.x);
}

/* From the source, or else from the part of the level above that lies at `cached`. */
vec4 average(bool from_source, uvec2 taps, uvec2 at, Patch above, uint cached)
{
	vec4 sum = vec4(0), weighted = vec4(0);

	UNROLL for (uint y = 0; y < 3; y++) {
		UNROLL for (uint x = 0; x < 3; x++) {
			uvec2 tap = 2 * at + uvec2(x, y) - above.origin;

			if (x < taps.x && y < taps.y) {
				vec4 pixel = from_source ? load(u64(tap.y) * width + tap.x) : cache[cached + tap.y * above.extent.x + tap.x];
				float share = weight(taps.x, x, at.x, above.size.x) * weight(taps.y, y, at.y, above.size.y);

				sum += share * pixel;
				weighted += share * pixel[CHANNELS - 1] * pixel;
			}
		}
	}
	UNROLL for (int i = 0; WEIGHS_BY_ALPHA && i < COLORS; i++)
		sum[i] = sum[CHANNELS - 1] != 0 ? weighted[i] / sum[CHANNELS - 1] : sum[i];
	return sum;
}

void store(Patch part, u64 level_start, bool is_last, uvec2 at, vec4 pixel)
{
	u64 index = u64(at.y) * part.size.x + at.x;
	vec4 encoded = encode(pixel);

	if (any(greaterThanEqual(at - part.origin, uvec2(part.owned))))
		return;
#if CHANNELS == 4
	AT(Four, levels, level_start + index) = Channels(encoded);
#else
	UNROLL for (int i = 0; i < CHANNELS; i++)
		AT(One, levels, (level_start + index) * CHANNELS + i) = Channel(encoded[i]);
#endif
	if (is_last && u64(carry) != 0)
		AT(Carried, carry, index) = pixel;
}

Patch halve(Patch part)
{
	uvec2 extent = mix((part.extent + 2 - taps_for(part.size)) / 2, uvec2(0), equal(part.extent, uvec2(0)));

	return Patch(max(part.size / 2, 1), part.origin / 2, extent, part.owned / 2);
}

void main()
{
	uint thread = gl_LocalInvocationID.x;
	Patch whole = Patch(uvec2(width, height), uvec2(0), uvec2(width, height), 0);
	Patch part = Patch(max(whole.size / 2, 1), uvec2(0), uvec2(0), TILE);
	uint n_tiles_x = (part.size.x + TILE - 1) / TILE;

	part.origin = uvec2(block_number() % n_tiles_x, block_number() / n_tiles_x) * TILE;
	if (part.origin.y >= part.size.y)
		return;
	part.extent = min(uvec2(reach_x, reach_y), part.size - part.origin);

	vec4 pixels[PIXELS];
	uvec2 places[PIXELS];
	uint count = part.extent.x * part.extent.y;
	UNROLL for (uint i = 0; i < PIXELS; i++) {
		places[i] = locate(part, min(i * THREADS + thread, count - 1));
		pixels[i] = average(true, uvec2(TAPS_X, TAPS_Y), places[i], whole, 0);
	}
	UNROLL for (uint i = 0; i < PIXELS; i++) {
		cache[i * THREADS + thread] = pixels[i];
		if (i * THREADS + thread < count)
			store(part, 0, n_levels == 1, places[i], pixels[i]);
	}

	u64 level_start = 0;
	for (uint level = 1; level < n_levels; level++) {
		uint from = level % 2 == 1 ? 0 : PIXELS * THREADS;
		Patch above = part;

		level_start += u64(above.size.x) * above.size.y;
		part = halve(above);
		barrier();
		for (uint i = thread; i < part.extent.x * part.extent.y; i += THREADS) {
			uvec2 at = locate(part, i);
			vec4 pixel = average(false, taps_for(above.size), at, above, from);

			cache[PIXELS * THREADS - from + i] = pixel;
			store(part, level_start, level + 1 == n_levels, at, pixel);
		}
	}
}
