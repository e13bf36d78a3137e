/* The twin of kernels/compare.cu, which has the contract. */
const uint MEASURE = 0, COUNT = 1;
const u64 NONE = ~u64(0);

layout(local_size_x = THREADS) in;
layout(push_constant) uniform Arguments {
	Memory destination, scratch, actual, expected;
	u64 count;
	double rtol, given_atol;
	uint n_blocks, phase;
};

POINTER(Element, BITS_OF_FORMAT, BYTES(FORMAT));
POINTER(Word, u64, 8);

struct Tally {
	u64 count;
	u64 first;
	double amount;
};

shared Tally tallies[THREADS];

double hypot(double a, double b)
{
	double larger = max(abs(a), abs(b));
	double ratio = min(abs(a), abs(b)) / larger;

	return larger == 0 ? 0 : larger * sqrt(1 + ratio * ratio);
}

Tally merge(Tally a, Tally b, bool measures)
{
	return Tally(a.count + b.count, min(a.first, b.first), measures ? hypot(a.amount, b.amount) : max(a.amount, b.amount));
}

Tally merge_block(Tally tally, bool measures)
{
	uint thread = gl_LocalInvocationID.x;

	barrier();
	tallies[thread] = tally;
	for (uint left = THREADS / 2; left > 0; left /= 2) {
		barrier();
		if (thread < left)
			tallies[thread] = merge(tallies[thread], tallies[thread + left], measures);
	}
	barrier();
	return tallies[0];
}

Tally merge_blocks(uint first, bool measures)
{
	Tally tally = Tally(0, NONE, 0);

	for (uint i = first + gl_LocalInvocationID.x; i < first + n_blocks; i += THREADS)
		tally = merge(tally, Tally(AT(Word, scratch, 3 * i), AT(Word, scratch, 3 * i + 1), uint64BitsToDouble(AT(Word, scratch, 3 * i + 2))), measures);
	return merge_block(tally, measures);
}

void store(Memory to, uint index, Tally tally)
{
	if (gl_LocalInvocationID.x > 0)
		return;
	AT(Word, to, 3 * index) = tally.count;
	AT(Word, to, 3 * index + 1) = tally.first;
	AT(Word, to, 3 * index + 2) = doubleBitsToUint64(tally.amount);
}

const bool IS_SIGNED = FORMAT >= INT8 && FORMAT <= INT64;

u64 extend(u64 bits)
{
	const int spare = 64 - 8 * BYTES(FORMAT);

	if (FORMAT == BOOL)
		return u64(bits != 0);
	return IS_SIGNED ? u64(int64_t(bits << spare) >> spare) : bits;
}

double value_of(u64 bits)
{
	if (FORMAT < FLOAT16)
		return IS_SIGNED ? double(int64_t(extend(bits))) : double(bits);
	if (FORMAT == FLOAT64)
		return uint64BitsToDouble(bits);
	return FORMAT == FLOAT16 ? unpackHalf2x16(uint(bits)).x : uintBitsToFloat(uint(bits) << (FORMAT == BFLOAT16 ? 16 : 0));
}

bool is_finite(double value)
{
	return !isnan(value) && !isinf(value);
}

double error_of(u64 actual_bits, u64 expected_bits)
{
	double a = value_of(actual_bits), e = value_of(expected_bits);
	u64 x = extend(actual_bits), y = extend(expected_bits);

	if (FORMAT < FLOAT16)
		return double((IS_SIGNED ? int64_t(x) > int64_t(y) : x > y) ? x - y : y - x);
	if (actual_bits == expected_bits || (isnan(a) && isnan(e)))
		return 0;
	return is_finite(a) && is_finite(e) ? abs(a - e) : uint64BitsToDouble(u64(0x7ff) << 52);
}

void main()
{
	u64 first = gl_GlobalInvocationID.x, stride = n_blocks * THREADS;
	Tally tally = Tally(0, NONE, 0);
	double atol = given_atol;

	if (phase == MEASURE) {
		for (u64 i = first; i < count; i += stride) {
			double value = value_of(u64(AT(Element, expected, i)));

			if (!is_finite(value))
				continue;
			tally.count++;
			tally.amount = FORMAT == FLOAT64 ? hypot(tally.amount, value) : tally.amount + value * value;
		}
		tally.amount = FORMAT == FLOAT64 ? tally.amount : sqrt(tally.amount);
		store(scratch, gl_WorkGroupID.x, merge_block(tally, true));
		return;
	}
	if (atol < 0) {
		Tally lengths = merge_blocks(0, true);

		atol = rtol * lengths.amount / sqrt(double(max(lengths.count, 1)));
	}
	if (phase == COUNT) {
		for (u64 i = first; i < count; i += stride) {
			u64 wanted = u64(AT(Element, expected, i));
			double error = error_of(u64(AT(Element, actual, i)), wanted);
			bool fails = isinf(error) || (error > 0 && error > atol + rtol * abs(value_of(wanted)));

			tally = merge(tally, Tally(fails ? 1 : 0, fails ? i : NONE, error), false);
		}
		store(scratch, n_blocks + gl_WorkGroupID.x, merge_block(tally, false));
		return;
	}

	tally = merge_blocks(n_blocks, false);
	store(destination, 0, tally);
	if (gl_LocalInvocationID.x == 0 && tally.count > 0) {
		AT(Word, destination, 3) = doubleBitsToUint64(atol);
		AT(Word, destination, 4) = u64(AT(Element, actual, tally.first));
		AT(Word, destination, 5) = u64(AT(Element, expected, tally.first));
	}
}
