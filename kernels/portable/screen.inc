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

/* The bits of the same value as a Number. */
FUNCTION Bits widen(Bits bits, int dtype)
{
	if (dtype == NUMBER_DTYPE)
		return bits;
	if (BITS == 64)
		return Bits(size_of(bits, dtype)) | (bits >= sign_bit(dtype) ? sign_bit(NUMBER_DTYPE) : Bits(0));
	return dtype == FLOAT16 ? Bits(widen_float16(uint(bits))) : bits << 16;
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

#endif
