/* The twin of kernels/random.cu, which has the contract. */
layout(local_size_x = THREADS) in;
layout(push_constant) uniform Arguments {
	Memory destination;
	u64 count, seed, a, b, lowest, highest;
};

POINTER(Element, BITS_OF_FORMAT, BYTES(FORMAT));

/* One round, which also moves the key on. */
void scramble(inout uvec4 x, inout uvec2 key)
{
	uvec2 high, low;

	umulExtended(uvec2(0xd2511f53u, 0xcd9e8d57u), x.xz, high, low);
	x = uvec4(high.y ^ x.y ^ key.x, low.y, high.x ^ x.w ^ key.y, low.x);
	key += uvec2(0x9e3779b9u, 0xbb67ae85u);
}

uvec2 philox(u64 index)
{
	uvec4 x = uvec4(unpack32(index), 0, 0);
	uvec2 key = unpack32(seed);

	[[unroll]] for (int i = 0; i < 10; i++)
		scramble(x, key);
	return x.xy;
}

float normal(uvec2 words)
{
	float radius = sqrt(max(-2 * log((float(words.x) + 0.5) / 4294967296.0), 0));

	return -radius * cos((float(words.y >> 8) / 8388608.0 - 1) * 3.14159265);
}

u64 high_product(uvec2 x, uvec2 y)
{
	u64 middle = u64(x.y) * y.x + (u64(x.x) * y.x >> 32);
	u64 other = u64(x.x) * y.y + uint(middle);

	return u64(x.y) * y.y + (middle >> 32) + (other >> 32);
}

u64 element(uvec2 words)
{
#if FORMAT < FLOAT16
	return a + (b != 0 ? high_product(words, unpack32(b)) : pack64(words));
#elif FORMAT == FLOAT64
	double x = NORMAL == 1 ? double(normal(words))
	                       : double(pack64(words) >> 11) * 1.1102230246251565404e-16lf;
	precise double value = uint64BitsToDouble(a) + uint64BitsToDouble(b) * x;

	return doubleBitsToUint64(clamp(value, uint64BitsToDouble(lowest), uint64BitsToDouble(highest)));
#else
	float x = NORMAL == 1 ? normal(words) : float(words.x >> 8) * 5.9604644775390625e-8;
	precise float value = uintBitsToFloat(uint(a)) + uintBitsToFloat(uint(b)) * x;

	value = clamp(value, uintBitsToFloat(uint(lowest)), uintBitsToFloat(uint(highest)));
	return FORMAT == FLOAT16         ? float_to_float16(value)
	       : FORMAT == BFLOAT16      ? float_to_bfloat16(value)
	       : FORMAT == FLOAT8_E4M3FN ? narrow_float(value, 8, 3, 7, 0x7f)
	       : FORMAT == FLOAT8_E5M2   ? narrow_float(value, 8, 2, 15, 0x7c)
	                                 : floatBitsToUint(value);
#endif
}

void main()
{
	u64 stride = u64(gl_NumWorkGroups.x) * THREADS;

	for (u64 i = gl_GlobalInvocationID.x; i < count; i += stride)
		AT(Element, destination, i) = BITS_OF_FORMAT(element(philox(i)));
}
