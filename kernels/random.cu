/* Fills `out` from Philox4x32-10: element i comes from the counter (i, 0, 0) and the key `seed`.
 * Uniform values use only arithmetic that every device rounds alike, and match random.comp.
 *
 * FORMAT is the dtype, and NORMAL is 0 or 1.
 * Integers are a + [0, b), where b = 0 stands for 2^64. For floats, a, b, lowest and highest hold
 * the bits of a float, or for FLOAT64 a double, and the value is a + b * x, clamped. */
typedef Type<FORMAT> Element;

__device__ uint2 philox(u64 index, u64 seed)
{
	uint4 x = {unsigned(index), unsigned(index >> 32), 0, 0};
	uint2 key = {unsigned(seed), unsigned(seed >> 32)};

#pragma unroll
	for (int round = 0; round < 10; round++) {
		u64 first = u64(0xd2511f53) * x.x;
		u64 second = u64(0xcd9e8d57) * x.z;

		x = {unsigned(second >> 32) ^ x.y ^ key.x, unsigned(second),
		     unsigned(first >> 32) ^ x.w ^ key.y, unsigned(first)};
		key = {key.x + 0x9e3779b9, key.y + 0xbb67ae85};
	}
	return {x.x, x.y};
}

/* Box and Muller's. */
__device__ float normal(uint2 words)
{
	float radius = sqrtf(-2 * logf((words.x + 0.5f) * 0x1p-32f));

	return radius * cospif((words.y >> 8) * 0x1p-23f);
}

__device__ Element element(uint2 words, u64 a, u64 b, u64 lowest, u64 highest)
{
	u64 wide = u64(words.y) << 32 | words.x;

	if (FORMAT < FLOAT16)
		return Element(a + (b ? __umul64hi(wide, b) : wide));
	if (FORMAT == FLOAT64) {
		double x = NORMAL ? normal(words) : (wide >> 11) * 0x1p-53;
		double value = __dadd_rn(__longlong_as_double(a), __dmul_rn(__longlong_as_double(b), x));

		return Element(fmin(fmax(value, __longlong_as_double(lowest)), __longlong_as_double(highest)));
	}
	float x = NORMAL ? normal(words) : (words.x >> 8) * 0x1p-24f;
	float value = __fadd_rn(__uint_as_float(a), __fmul_rn(__uint_as_float(b), x));

	return Element(fminf(fmaxf(value, __uint_as_float(lowest)), __uint_as_float(highest)));
}

extern "C" __global__ void fill_random(void *out, u64 count, u64 seed, u64 a, u64 b, u64 lowest,
                                       u64 highest)
{
	u64 step = u64(gridDim.x) * blockDim.x;

	for (u64 i = u64(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += step)
		((Element *)out)[i] = element(philox(i, seed), a, b, lowest, highest);
}
