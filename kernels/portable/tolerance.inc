/* The default atol of a comparison, from a histogram of the expected values' exponents.
 *
 * atol is there for values that cancellation has left near zero, whose errors are those of far
 * larger terms. The larger the terms, the more thinly results lie around zero, so atol is read off
 * that density. Masks and outliers would thin it out, and the residue of terms that cancel exactly
 * would crowd it, so both are set aside first.
 *
 * Bin 0 counts zeros, and each further bin one power of two, denormals included. The last bin,
 * NOT_FINITE, is ignored. */
#define N_FINITE_EXPONENTS ((1 << EXPONENT_BITS(EXPECTED)) - (EXPECTED == FLOAT8_E4M3FN ? 0 : 1))
#define NOT_FINITE (IS_FLOAT(EXPECTED) ? N_FINITE_EXPONENTS + FRACTION_BITS(EXPECTED) : 65)
#define N_BINS (NOT_FINITE + 1)
/* Neighbouring threads count in different copies, since most values fall into very few bins. */
#define N_COPIES (EXPECTED == FLOAT64 ? 1 : 8)

SHARED uint histogram[N_BINS * N_COPIES];
SHARED int lowest_bin, highest_bin; /* that hold finite values other than zero */
SHARED uint n_binned;               /* such values */

const uint MANY = 32;         /* values: enough for a steady estimate, and too many for chance */
const uint SEVERAL = 6;       /* values: too many for chance, if they are alike */
const int LARGE_EXPONENT = 8; /* masks are seldom below 2^8, so there it takes more evidence */
const int NARROW_GAP = 2, WIDE_GAP = 8; /* in empty bins */
const int CONVINCING_RARITY = 20;

FUNCTION int bin_of(Bits magnitude)
{
	int field = IS_FLOAT(EXPECTED) ? int(magnitude >> FRACTION_BITS(EXPECTED)) : 0;

	if (EXPECTED == FLOAT8_E4M3FN && magnitude == infinity_of(EXPECTED))
		return NOT_FINITE;
	return field > 0 ? field + FRACTION_BITS(EXPECTED) : bit_length(magnitude);
}

/* The bin's values are below 2 to this power, and at least half of that. */
FUNCTION int exponent_of(int bin)
{
	return bin + LEAST_EXPONENT(EXPECTED);
}

FUNCTION void histogram_clear()
{
	for (uint i = THREAD; i < N_BINS * N_COPIES; i += THREADS)
		histogram[i] = 0;
	if (THREAD == 0) {
		lowest_bin = NOT_FINITE;
		highest_bin = 0;
		n_binned = 0;
	}
	barrier();
}

/* A complex value counts by its larger part. A real one is both its first part and its last. */
FUNCTION void histogram_add(Bits first, Bits last)
{
	int bin = bin_of(max(magnitude_of(first, EXPECTED), magnitude_of(last, EXPECTED)));

	add_to_shared(histogram[bin * N_COPIES + int(THREAD % N_COPIES)], 1u);
}

FUNCTION uint histogram_sum_copies(int bin)
{
	uint count = 0;

	UNROLL for (int copy = 0; copy < N_COPIES; copy++)
		count += histogram[bin * N_COPIES + copy];
	return count;
}

/* Gives a bin its final count, which all that follows reads. */
FUNCTION void histogram_set(int bin, uint count)
{
	histogram[bin * N_COPIES] = count;
	if (count > 0 && bin > 0) {
		lower_shared(lowest_bin, bin);
		raise_shared(highest_bin, bin);
		add_to_shared(n_binned, count);
	}
}

FUNCTION uint count_in(int bin)
{
	return histogram[bin * N_COPIES];
}

/* The values that are not set aside: those in the bins from `bottom` to `top`. */
struct Ordinary {
	int bottom, top;
	uint count;
};

/* Whether the values from `bin` up are masks or outliers to the `n_below` smaller ones, which
 * reach up to the bin `next`. Ordinary values thin out towards zero, by half with each bin, so
 * their smallest few can leave a gap too. A gap counts if chance can hardly explain it. */
FUNCTION bool stand_apart(Ordinary ordinary, int bin, int next, uint n_below)
{
	int top = ordinary.top;
	int gap = bin - next - 1;
	bool are_alike = top - bin < 2;
	bool start_abruptly = count_in(bin) >= MANY || (bin < top && count_in(bin + 1) >= 2 * MANY);
	bool are_large = exponent_of(bin) > LARGE_EXPONENT;

	if (n_below == 0) /* a mask over zeros */
		return count_in(0) > 0 && are_large && (are_alike || start_abruptly);
	if (gap < NARROW_GAP)
		return false;
	if (start_abruptly || (gap >= WIDE_GAP && (are_alike || n_below >= MANY)))
		return true;
	if (gap > NARROW_GAP && are_alike && ordinary.count - n_below >= SEVERAL)
		return true;

	/* Chance leaves such a gap once in 2^rarity arrays. */
	int rarity = gap * int(min(n_below, MANY));
	bool leap_to_large = gap >= CONVINCING_RARITY / 2 && exponent_of(next) <= LARGE_EXPONENT;
	return are_large && (are_alike || leap_to_large || rarity >= CONVINCING_RARITY);
}

/* Whether it is the other way round: the smaller ones are zeros but for rounding, as in cos(pi / 2)
 * or in the gradient of an 8-bit image. Then the larger ones are too varied and small for a mask. */
FUNCTION bool are_residue(Ordinary ordinary, int bin, int next, uint n_below, Float64 rounding)
{
	if (n_below == 0 || bin - next <= WIDE_GAP || bin == ordinary.top || exponent_of(bin) > 1 ||
	    ordinary.count - n_below < min(MANY, ordinary.count / 16))
		return false;

	Float64 noise = float64_multiply(rounding, float64_make(u64(2), min(exponent_of(ordinary.top), 0)));
	return float64_make(u64(1), exponent_of(next)) <= noise;
}

FUNCTION Ordinary find_ordinary(Float64 rounding)
{
	Ordinary ordinary = {lowest_bin, highest_bin, n_binned};
	uint n_below = n_binned;
	int bin = highest_bin;

	for (int next = bin - 1; n_below > 0; next--) {
		if (bin > lowest_bin && count_in(next) == 0)
			continue;
		n_below -= count_in(bin);
		if (are_residue(ordinary, bin, next, n_below, rounding)) {
			ordinary.bottom = bin;
			ordinary.count -= n_below;
			break;
		}
		if (stand_apart(ordinary, bin, next, n_below)) {
			ordinary.top = next;
			ordinary.count = n_below;
		}
		bin = next;
	}
	return ordinary;
}

/* How far the values would reach, if all lay as densely as they do near zero: 1.25 standard
 * deviations of a normal distribution. It is never more than the largest of them. About a share
 * `rtol` of them may be mistaken for zero, so fewer than that are no measure. */
FUNCTION Float64 spread_of(Ordinary ordinary, Float64 rtol)
{
	const int FRACTION = 16;
	Float64 share = min(rtol, float64_make(u64(1), -2));
	uint n_negligible = uint(float64_to_integer(float64_multiply(share, float64_make(u64(ordinary.count), 0))));
	uint n_enough = max(max(n_negligible, min(MANY, ordinary.count / 4)), 1u);
	Float64 spread = float64_make(u64(1), exponent_of(ordinary.top) - 1);
	uint n_within = 0;

	for (int bin = ordinary.bottom; float64_make(u64(1), exponent_of(bin)) < spread; bin++) {
		n_within += count_in(bin);
		if (n_within >= n_enough)
			spread = min(spread, float64_make((u64(ordinary.count) << FRACTION) / n_within,
			                                  exponent_of(bin) - FRACTION));
	}
	return spread;
}

/* The power of two that all but a sixteenth of the values are below, or 1 if that is less. */
FUNCTION Float64 bulk_of(Ordinary ordinary)
{
	int bin = ordinary.top;

	for (uint n_above = count_in(bin); n_above <= ordinary.count / 16; n_above += count_in(bin))
		bin--;
	return float64_make(u64(1), min(exponent_of(bin), 0));
}

/* For one thread. `rounding` is what a term near 1 may be off by: all of a tail such as GELU's,
 * 1 + tanh(x), has that error, however densely it lies. */
FUNCTION Float64 default_atol(Float64 rtol, Float64 rounding)
{
	Ordinary ordinary = find_ordinary(rounding);

	if (ordinary.count == 0)
		return u64(0);
	/* Nobody adds in 8 bits, so the terms are far more precise than such a result. */
	if (IS_FLOAT8(ACTUAL) || IS_FLOAT8(EXPECTED))
		rtol = float64_multiply(rtol, float64_make(u64(1), -3));
	return max(float64_multiply(rtol, spread_of(ordinary, rtol)), float64_multiply(rounding, bulk_of(ordinary)));
}
