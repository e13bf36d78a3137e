/* Division by a count, rounded to the nearest even value. Vulkan's own may be a multiplication by a
 * reciprocal, which makes 49 / 49 less than 1. This one is exact, keeps denormals on every device,
 * and needs no float64. Floats come and go as their bits. */
struct Format {
	int fraction_bits, bias;
};

const Format SINGLE = Format(23, 127), DOUBLE = Format(52, 1023);

/* digits * 2^exponent */
struct Number {
	u64 digits;
	int exponent;
};

int top_bit(u64 x)
{
	uvec2 halves = unpack32(x);

	return halves.y != 0 ? 32 + findMSB(halves.y) : findMSB(halves.x);
}

/* For a dividend above 0, and a count from 1 to 2^40. The quotient has over 31 bits, or with
 * `is_long` over 55, and the last is set if anything was left over.
 *
 * It is long division, with each digit guessed in float32. A guess may be a little off either way,
 * since the remainder is exact and the next digit makes up for it. The last is short enough to be
 * off by less than 1. */
Number quotient(Number dividend, u64 count, bool is_long)
{
	int raised = 63 - top_bit(dividend.digits), widened = 39 - top_bit(count);
	int step = is_long ? 16 : 8, n_steps = is_long ? 2 : 1;
	u64 top = dividend.digits << raised;
	int64_t divisor = int64_t(count << widened);
	float scale = 1 / float(uint(divisor >> 8));
	int64_t digits = int(float(uint(top >> 32)) * 16777216.0 * scale);
	int64_t rest = int64_t(top) - digits * divisor;

	UNROLL for (int i = 0; i < n_steps; i++) {
		int digit = int(roundEven(float(int(rest >> 16)) * float(1 << (step + 8)) * scale));

		digits = (digits << step) + digit;
		rest = (rest << step) - digit * divisor;
	}
	return Number(u64(digits - int(rest < 0)) | u64(rest != 0),
	              dividend.exponent - raised + widened - step * n_steps);
}

/* For a number that does not overflow, and has at least two bits more than the format. */
u64 round_to(Format format, Number number)
{
	int biased = max(top_bit(number.digits) + number.exponent + format.bias, 1);
	int dropped = min(biased - format.bias - format.fraction_bits - number.exponent, 63);
	u64 kept = (number.digits + (1ul << (dropped - 1)) - 1 + (number.digits >> dropped & 1)) >> dropped;

	/* The leading bit, and a carry out of it, add to the exponent. */
	return (u64(biased - 1) << format.fraction_bits) + kept;
}

u64 infinity(Format format)
{
	return u64(2 * format.bias + 1) << format.fraction_bits;
}

u64 sign_bit(Format format)
{
	return u64(2 * format.bias + 2) << format.fraction_bits;
}

u64 not_a_number(Format format)
{
	return infinity(format) | 1ul << (format.fraction_bits - 1);
}

u64 divide(Format to, bool is_negative, Number dividend, u64 count)
{
	if (count == 0)
		return not_a_number(to);
	return (is_negative ? sign_bit(to) : 0ul) |
	       (dividend.digits == 0 ? 0ul : round_to(to, quotient(dividend, count, to == DOUBLE)));
}

u64 divide_float(Format to, Format from, u64 bits, u64 count)
{
	bool is_negative = bits >= sign_bit(from);
	u64 magnitude = bits & (sign_bit(from) - 1);
	int biased = max(int(magnitude >> from.fraction_bits), 1);

	if (magnitude >= infinity(from))
		return (is_negative ? sign_bit(to) : 0ul) | (magnitude == infinity(from) ? infinity(to) : not_a_number(to));
	return divide(to, is_negative,
	              Number(magnitude - (u64(biased - 1) << from.fraction_bits), biased - from.bias - from.fraction_bits),
	              count);
}
