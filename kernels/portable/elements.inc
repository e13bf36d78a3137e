/* Elements of any dtype, held as their bits in an integer of BITS bits. Every `dtype` here is a
 * constant where the function is called, so the branches on it cost nothing. */
#if BITS == 64
#define Bits u64
#else
#define Bits uint
#endif

#define IS_FLOAT(dtype) ((dtype) >= FLOAT16)
#define IS_SIGNED(dtype) ((dtype) >= INT8 && (dtype) <= INT64)
#define IS_FLOAT8(dtype) ((dtype) >= FLOAT8_E4M3FN)
#define EXPONENT_BITS(dtype) \
	((dtype) == FLOAT8_E4M3FN ? 4 : (dtype) == FLOAT8_E5M2 || (dtype) == FLOAT16 ? 5 : (dtype) == FLOAT64 ? 11 : 8)
#define FRACTION_BITS(dtype) (IS_FLOAT(dtype) ? 8 * BYTES(dtype) - 1 - EXPONENT_BITS(dtype) : 0)
/* The smallest value above zero is 2 to this power. */
#define LEAST_EXPONENT(dtype) (IS_FLOAT(dtype) ? 2 - (1 << (EXPONENT_BITS(dtype) - 1)) - FRACTION_BITS(dtype) : 0)

/* PACK neighbouring elements, which one thread loads 16 bytes at a time. A complex element is two
 * PARTS, and here each of those counts as an element. */
#define PACK_VECTORS (PACK * PARTS * (BYTES(ACTUAL) > BYTES(EXPECTED) ? BYTES(ACTUAL) : BYTES(EXPECTED)) / 16)

struct Words {
	uint at[4 * PACK_VECTORS];
};

FUNCTION Bits element_in(uint low, uint high, uint byte_offset, int dtype)
{
	if (BYTES(dtype) == 8)
		return Bits(u64(high) << 32 | low);
	return Bits(low >> 8 * byte_offset & ~0u >> (32 - 8 * min(BYTES(dtype), 4)));
}

/* A buffer can be read up to the end of its last word. */
FUNCTION Bits load_element(u64 array, u64 index, int dtype)
{
	u64 address = array + index * u64(BYTES(dtype));
	uint high = BYTES(dtype) == 8 ? load_u32(address + 4) : 0u;

	return element_in(load_u32(address & ~u64(3)), high, uint(address) & 3u, dtype);
}

FUNCTION Words load_pack(u64 array, u64 first, int dtype)
{
	Words pack;

	UNROLL for (int i = 0; i < PACK_VECTORS; i++) {
		if (16 * i < PACK * PARTS * BYTES(dtype)) {
			uvec4 words = load_vector(array + first * u64(BYTES(dtype)) + u64(16 * i));

			pack.at[4 * i] = words.x;
			pack.at[4 * i + 1] = words.y;
			pack.at[4 * i + 2] = words.z;
			pack.at[4 * i + 3] = words.w;
		}
	}
	return pack;
}

FUNCTION Bits pack_element(Words pack, int index, int dtype)
{
	int byte_offset = index * BYTES(dtype);

	return element_in(pack.at[byte_offset / 4], pack.at[byte_offset / 4 | 1], uint(byte_offset % 4), dtype);
}

FUNCTION Bits sign_bit(int dtype)
{
	return Bits(1) << (8 * BYTES(dtype) - 1);
}

/* abs(a - b), for integers and bools. */
FUNCTION Bits integer_distance(Bits a, Bits b, int dtype)
{
	Bits bias = IS_SIGNED(dtype) ? sign_bit(dtype) : Bits(0);

	if (dtype == BOOL)
		return Bits((a != 0) != (b != 0));
	return max(a ^ bias, b ^ bias) - min(a ^ bias, b ^ bias);
}

/* The bits of the absolute value. */
FUNCTION Bits magnitude_of(Bits bits, int dtype)
{
	return IS_FLOAT(dtype) ? bits & ~sign_bit(dtype) : integer_distance(bits, Bits(0), dtype);
}

/* For a float dtype. Greater magnitudes are NaNs. FLOAT8_E4M3FN has its one NaN in this place. */
FUNCTION Bits infinity_of(int dtype)
{
	if (dtype == FLOAT8_E4M3FN)
		return Bits(0x7f);
	return Bits((1 << EXPONENT_BITS(dtype)) - 1) << FRACTION_BITS(dtype);
}

/* The absolute value. A NaN gives one above FLOAT64_INFINITY. */
FUNCTION Float64 size_of(Bits bits, int dtype)
{
	Bits magnitude = magnitude_of(bits, dtype);

	if (dtype == FLOAT64)
		return u64(magnitude);
	if (!IS_FLOAT(dtype))
		return float64_make(u64(magnitude), 0);
	if (magnitude >= infinity_of(dtype))
		return FLOAT64_INFINITY + u64(magnitude > infinity_of(dtype) || dtype == FLOAT8_E4M3FN);

	int scale = max(int(magnitude >> FRACTION_BITS(dtype)), 1) - 1;
	return float64_make(u64(magnitude - (Bits(scale) << FRACTION_BITS(dtype))), scale + LEAST_EXPONENT(dtype));
}
