/* Clears most pairs of elements in a few of the device's own operations, so that a comparison
 * stays memory-bound. A pair is cleared only if it surely passes, and its error is known exactly or
 * is surely not the largest. The others are left to exact arithmetic, so the result is the same
 * however a device rounds, and whether or not it keeps denormals. */
#if !SCREENS_FLOATS
#define Number Bits
#elif BITS == 64
#define Number double
#define NUMBER_DTYPE FLOAT64
#define to_number uint64BitsToDouble
#else
#define Number float
#define NUMBER_DTYPE FLOAT32
#define to_number uintBitsToFloat
#endif

struct Screen {
	Number rtol, atol; /* no more than the true ones */
	Number max_error;  /* no less than that of any cleared pair, and no more than the true one */
	bool has_cleared;  /* the last pair */
};

#if SCREENS_FLOATS

/* Far above the denormals, and far enough below infinity that no difference overflows. */
#define TINY to_number(Bits(32) << FRACTION_BITS(NUMBER_DTYPE))
#define HUGE_BITS (infinity_of(NUMBER_DTYPE) - (Bits(4) << FRACTION_BITS(NUMBER_DTYPE)))

FUNCTION Number round_down(Float64 value)
{
	return to_number(min(BITS == 64 ? Bits(value) : Bits(float64_to_float32(value)), HUGE_BITS));
}

FUNCTION Float64 screen_max_error(Screen screen)
{
#if BITS == 64
	return u64(doubleBitsToUint64(screen.max_error));
#else
	return size_of(floatBitsToUint(screen.max_error), FLOAT32);
#endif
}

/* Its bits make a float16 that is 2^8 times too small. */
FUNCTION uint widen_e4m3(uint bits)
{
	uint small = widen_float16((bits & 0x80u) << 8 | (bits & 0x7fu) << 7);

	return (bits & 0x7fu) == 0x7fu ? 0x7fc00000u : floatBitsToUint(uintBitsToFloat(small) * float(256));
}

/* The bits of the same value as a Number. */
FUNCTION Bits widen(Bits bits, int dtype)
{
	if (dtype == NUMBER_DTYPE)
		return bits;
	if (BITS == 64)
		return Bits(size_of(bits, dtype)) | (bits >= sign_bit(dtype) ? sign_bit(NUMBER_DTYPE) : Bits(0));
	if (dtype == FLOAT8_E4M3FN)
		return Bits(widen_e4m3(uint(bits)));
	return dtype == BFLOAT16 ? bits << 16 : Bits(widen_float16(uint(bits) << (dtype == FLOAT16 ? 0 : 8)));
}

FUNCTION Screen screen_start(Float64 rtol, Float64 atol)
{
	Number margin = Number(1) - Number(1) / Number(1 << 20); /* for the rounding of the limit */
	Screen screen = {min(round_down(rtol), Number(1)) * margin, round_down(atol) * margin, Number(0), false};

	return screen;
}

FUNCTION Screen screen_pair(Screen screen, Bits actual, Bits expected)
{
	Bits a = widen(actual, ACTUAL), a_size = magnitude_of(a, NUMBER_DTYPE);
	Bits e = widen(expected, EXPECTED), e_size = magnitude_of(e, NUMBER_DTYPE);
	Number error = abs(to_number(a) - to_number(e));
	Number limit = screen.atol + screen.rtol * to_number(e_size);
	/* Sterbenz's lemma: floats within a factor of two have an exact difference. */
	bool is_exact = max(error, TINY) <= to_number(min(a_size, e_size));
	bool passes = max(a_size, e_size) < HUGE_BITS && error + TINY < limit;

	screen.has_cleared = a == e || (passes && (is_exact || error + TINY < screen.max_error));
	screen.max_error = passes && is_exact ? max(screen.max_error, error) : screen.max_error;
	return screen;
}

/* A modulus is at least the larger part, and at most that plus sqrt(2) - 1 times the smaller. */
FUNCTION Screen screen_complex(Screen screen, Bits actual_re, Bits actual_im, Bits expected_re, Bits expected_im)
{
	Bits a_re = widen(actual_re, ACTUAL), e_re = widen(expected_re, EXPECTED);
	Bits a_im = widen(actual_im, ACTUAL), e_im = widen(expected_im, EXPECTED);
	Bits a_size = max(magnitude_of(a_re, NUMBER_DTYPE), magnitude_of(a_im, NUMBER_DTYPE));
	Bits e_size = max(magnitude_of(e_re, NUMBER_DTYPE), magnitude_of(e_im, NUMBER_DTYPE));
	Number re = abs(to_number(a_re) - to_number(e_re)), im = abs(to_number(a_im) - to_number(e_im));
	Number error = Number(1.001) * max(re, im) + Number(0.415) * min(re, im) + TINY;
	Number limit = min(screen.atol + screen.rtol * to_number(e_size), screen.max_error);

	screen.has_cleared = (a_re == e_re && a_im == e_im) || (max(a_size, e_size) < HUGE_BITS && error < limit);
	return screen;
}

#else

FUNCTION Number round_down(Float64 value)
{
	return IS_FLOAT(EXPECTED) ? Bits(0) : Bits(min(float64_to_integer(value), u64(~Bits(0))));
}

FUNCTION Float64 screen_max_error(Screen screen)
{
	return float64_make(u64(screen.max_error), 0);
}

FUNCTION Screen screen_start(Float64 rtol, Float64 atol)
{
	Screen screen = {Bits(0), round_down(atol), Bits(0), false};

	return screen;
}

/* Floats come here only as float64, on a device without it. */
FUNCTION Screen screen_pair(Screen screen, Bits actual, Bits expected)
{
	Bits error = integer_distance(actual, expected, EXPECTED);

	screen.has_cleared = ACTUAL == EXPECTED && error <= screen.atol;
	screen.max_error = screen.has_cleared ? max(screen.max_error, error) : screen.max_error;
	return screen;
}

FUNCTION Screen screen_complex(Screen screen, Bits actual_re, Bits actual_im, Bits expected_re, Bits expected_im)
{
	screen.has_cleared = ACTUAL == EXPECTED && actual_re == expected_re && actual_im == expected_im;
	return screen;
}

#endif

/* The pair at `index` in two packs. */
FUNCTION Screen screen_at(Screen screen, Words actual, Words expected, int index)
{
#if PARTS == 1
	return screen_pair(screen, pack_element(actual, index, ACTUAL), pack_element(expected, index, EXPECTED));
#else
	return screen_complex(screen, pack_element(actual, 2 * index, ACTUAL), pack_element(actual, 2 * index + 1, ACTUAL),
	                      pack_element(expected, 2 * index, EXPECTED), pack_element(expected, 2 * index + 1, EXPECTED));
#endif
}
