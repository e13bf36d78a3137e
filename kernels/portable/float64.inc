/* Arithmetic on float64 values that are not negative, in integers. It rounds as IEEE 754 does and
 * keeps denormals, on any device. A value is held as its bits, so <, min() and max() work on it. */
#define Float64 u64
#define FLOAT64_INFINITY (u64(0x7ff) << 52)

/* Shifts right, and sets the lowest bit if any that was set fell off. */
FUNCTION u64 shift_sticky(u64 digits, int distance)
{
	u64 kept = digits >> min(distance, 63);

	return kept | u64(kept << min(distance, 63) != digits);
}

/* The nearest value to digits * 2^exponent. */
FUNCTION Float64 float64_make(u64 digits, int exponent)
{
	int spare = (64 - bit_length(digits)) & 63;
	int field = exponent - spare + 63 + 1023;
	u64 aligned = shift_sticky(digits << spare, max(1 - field, 0));
	u64 kept = aligned >> 11;
	bool rounds_up = (uint(aligned) & 0x7ffu) + (uint(kept) & 1u) > 0x400u;

	if (digits == 0)
		return u64(0);
	/* The leading digit carries into the exponent's field, and so may rounding. */
	return field > 2046 ? FLOAT64_INFINITY : (u64(max(field, 1) - 1) << 52) + kept + u64(rounds_up);
}

FUNCTION int float64_exponent(Float64 value)
{
	return max(int(value >> 52), 1) - 1075;
}

FUNCTION u64 float64_digits(Float64 value)
{
	return value - (u64(float64_exponent(value) + 1074) << 52);
}

/* a + b or, if it `subtracts`, abs(a - b). */
FUNCTION Float64 float64_add(Float64 a, Float64 b, bool subtracts)
{
	const int GUARD_BITS = 10;
	Float64 larger = max(a, b), smaller = min(a, b);
	int exponent = float64_exponent(larger);
	u64 x = float64_digits(larger) << GUARD_BITS;
	u64 y = shift_sticky(float64_digits(smaller) << GUARD_BITS, exponent - float64_exponent(smaller));

	return float64_make(subtracts ? x - y : x + y, exponent - GUARD_BITS);
}

FUNCTION Float64 float64_multiply(Float64 a, Float64 b)
{
	int a_spare = (64 - bit_length(float64_digits(a))) & 63;
	int b_spare = (64 - bit_length(float64_digits(b))) & 63;
	u64 x = float64_digits(a) << a_spare, x_high = x >> 32, x_low = u64(uint(x));
	u64 y = float64_digits(b) << b_spare, y_high = y >> 32, y_low = u64(uint(y));
	u64 first = x_high * y_low + (x_low * y_low >> 32);
	u64 second = x_low * y_high + u64(uint(first));
	u64 high = x_high * y_high + (first >> 32) + (second >> 32);

	return float64_make(high | u64(x * y != 0), float64_exponent(a) - a_spare + float64_exponent(b) - b_spare + 64);
}

/* For zero or a normal value. It finds one binary digit in each round, as on paper. */
FUNCTION Float64 float64_sqrt(Float64 value)
{
	int exponent = float64_exponent(value);
	u64 digits = float64_digits(value) << (10 + (exponent & 1));
	u64 root = u64(0), rest = u64(0);

	for (int i = 0; i < 56; i++) {
		rest = rest << 2 | digits >> 62;
		digits <<= 2;
		root <<= 1;
		if (rest > 2 * root) {
			rest -= 2 * root + 1;
			root++;
		}
	}
	return float64_make(root | u64(rest != 0), (exponent >> 1) - 29);
}

/* sqrt(a * a + b * b) for finite values, which are scaled so that the squares stay in range. */
FUNCTION Float64 float64_hypot(Float64 a, Float64 b)
{
	int scale = float64_exponent(max(a, b));
	Float64 x = float64_make(float64_digits(a), float64_exponent(a) - scale);
	Float64 y = float64_make(float64_digits(b), float64_exponent(b) - scale);
	Float64 root = float64_sqrt(float64_add(float64_multiply(x, x), float64_multiply(y, y), false));

	return float64_make(float64_digits(root), float64_exponent(root) + scale);
}

/* Rounds down, to at most 2^63. */
FUNCTION u64 float64_to_integer(Float64 value)
{
	int exponent = float64_exponent(value);

	if (exponent > 10)
		return u64(1) << 63;
	return float64_digits(value) << max(exponent, 0) >> min(max(-exponent, 0), 63);
}

/* The bits of a float32. Rounds down, to a normal value or to zero. */
FUNCTION uint float64_to_float32(Float64 value)
{
	int field = int(value >> 52) - 1023 + 127;

	if (field > 254)
		return 0x7f7fffffu;
	return field < 1 ? 0u : uint(field) << 23 | (uint(value >> 29) & 0x7fffffu);
}
