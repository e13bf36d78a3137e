/* Compares `count` elements of the dtypes ACTUAL and EXPECTED. One passes if it equals what is
 * expected, if both are NaN, or if both are finite and, in float64 arithmetic,
 *
 *	abs(actual - expected) <= atol + rtol * abs(expected)
 *
 * If PARTS is 2, each element is a complex number with parts of those dtypes. Then abs() is the
 * modulus, and an element is NaN if either part is.
 *
 * Memory-bound, but for complex numbers that differ, whose largest error takes square roots. Large
 * arrays take a launch for each phase, the first two only for a default atol:
 *
 *	CLEAR     one block zeroes the histogram in `totals`
 *	MEASURE   each block adds its expected values to that
 *	COUNT     each block works out atol, and tallies its pairs in `tallies`
 *	CONCLUDE  one block merges the tallies into the verdict
 *
 * For small arrays one block does it all, as the phase WHOLE. */
const uint CLEAR = 0, MEASURE = 1, COUNT = 2, CONCLUDE = 3, WHOLE = 4;

struct Arguments {
	u64 verdict, totals, tallies, actual, expected; /* addresses */
	u64 count;
	Float64 rtol;
	Float64 atol;     /* if it is a default, the least that it may be */
	Float64 rounding; /* for default_atol(), or 0 if atol is given */
	uint n_blocks, phase;
};

struct Tally {
	u64 count, first; /* of the failures */
	Float64 max_error;
};

/* Offsets in `struct verdict` of daemon/ipc/outcome.h, which starts with a tally. */
const uint TALLY_BYTES = 24, ATOL_AT = 24, ACTUAL_AT = 32, EXPECTED_AT = 48;

SHARED Tally block_tallies[THREADS];
SHARED Float64 block_atol;

FUNCTION u64 first_of_thread()
{
	return u64(BLOCK * THREADS + THREAD) * PACK;
}

FUNCTION void measure(Arguments args)
{
	u64 first = first_of_thread();

	for (; first + PACK <= args.count; first += u64(args.n_blocks * THREADS * PACK)) {
		Words pack = load_pack(args.expected, first * PARTS, EXPECTED);

		UNROLL for (int i = 0; i < PACK * PARTS; i += PARTS)
			histogram_add(pack_element(pack, i, EXPECTED), pack_element(pack, i + PARTS - 1, EXPECTED));
	}
	for (u64 i = first * PARTS; i < args.count * PARTS; i += PARTS)
		histogram_add(load_element(args.expected, i, EXPECTED), load_element(args.expected, i + PARTS - 1, EXPECTED));
	barrier();
}

/* Counts are scaled down where their sum could overflow, and rounded up so that none is lost. */
FUNCTION void add_to_totals(Arguments args)
{
	int shift = max(bit_length(args.count) - 31, 0);

	for (int bin = int(THREAD); bin < NOT_FINITE; bin += THREADS) {
		uint count = histogram_sum_copies(bin);

		if (count > 0)
			add_to_u32(args.totals + u64(4 * bin), ((count - 1) >> shift) + 1);
	}
}

FUNCTION Float64 choose_atol(Arguments args)
{
	for (int bin = int(THREAD); bin < NOT_FINITE; bin += THREADS)
		histogram_set(bin, args.phase == WHOLE ? histogram_sum_copies(bin) : load_u32(args.totals + u64(4 * bin)));
	barrier();
	if (THREAD == 0)
		block_atol = max(default_atol(args.rtol, args.rounding), args.atol);
	barrier();
	return block_atol;
}

FUNCTION Tally empty_tally()
{
	Tally tally = {u64(0), ~u64(0), u64(0)};

	return tally;
}

FUNCTION Tally merge(Tally a, Tally b)
{
	Tally both = {a.count + b.count, min(a.first, b.first), max(a.max_error, b.max_error)};

	return both;
}

FUNCTION Float64 error_of(Bits actual, Bits expected)
{
	if (!IS_FLOAT(EXPECTED))
		return float64_make(u64(integer_distance(actual, expected, EXPECTED)), 0);

	Float64 a = size_of(actual, ACTUAL), e = size_of(expected, EXPECTED);
	bool same_sign = (actual >= sign_bit(ACTUAL)) == (expected >= sign_bit(EXPECTED));
	if (max(a, e) < FLOAT64_INFINITY)
		return float64_add(a, e, same_sign);
	return min(a, e) > FLOAT64_INFINITY || (a == e && same_sign) ? u64(0) : FLOAT64_INFINITY;
}

struct Difference {
	Float64 error, expected_size;
};

#if PARTS == 1
FUNCTION Difference difference_at(Arguments args, u64 index)
{
	Bits expected = load_element(args.expected, index, EXPECTED);
	Difference found = {error_of(load_element(args.actual, index, ACTUAL), expected), size_of(expected, EXPECTED)};

	return found;
}
#else
FUNCTION Difference difference_at(Arguments args, u64 index)
{
	Bits a_re = load_element(args.actual, 2 * index, ACTUAL), a_im = load_element(args.actual, 2 * index + 1, ACTUAL);
	Bits e_re = load_element(args.expected, 2 * index, EXPECTED);
	Bits e_im = load_element(args.expected, 2 * index + 1, EXPECTED);
	Float64 a_size = max(size_of(a_re, ACTUAL), size_of(a_im, ACTUAL));
	Float64 e_size = max(size_of(e_re, EXPECTED), size_of(e_im, EXPECTED));
	Float64 re = error_of(a_re, e_re), im = error_of(a_im, e_im);
	Difference found = {FLOAT64_INFINITY, u64(0)};

	if (min(a_size, e_size) > FLOAT64_INFINITY || max(re, im) == 0) {
		found.error = u64(0);
	} else if (max(max(a_size, e_size), max(re, im)) < FLOAT64_INFINITY) {
		found.error = float64_hypot(re, im);
		found.expected_size = float64_hypot(size_of(e_re, EXPECTED), size_of(e_im, EXPECTED));
	}
	return found;
}
#endif

FUNCTION Tally tally_pair(Arguments args, u64 index)
{
	Difference found = difference_at(args, index);
	Float64 limit = float64_add(args.atol, float64_multiply(args.rtol, found.expected_size), false);
	bool fails = found.error == FLOAT64_INFINITY || found.error > limit;
	Tally tally = {u64(fails), fails ? index : ~u64(0), found.error};

	return tally;
}

FUNCTION Tally tally_thread(Arguments args)
{
	Screen screen = screen_start(args.rtol, args.atol);
	Tally tally = empty_tally();

	for (u64 first = first_of_thread(); first < args.count; first += u64(args.n_blocks * THREADS * PACK)) {
		uint doubts = 0; /* a bit for each pair of the pack that is not cleared */

		if (first + PACK <= args.count) {
			Words actual = load_pack(args.actual, first * PARTS, ACTUAL);
			Words expected = load_pack(args.expected, first * PARTS, EXPECTED);

			UNROLL for (int i = 0; i < PACK; i++) {
				screen = screen_at(screen, actual, expected, i);
				doubts |= screen.has_cleared ? 0u : 1u << i;
			}
		} else {
			doubts = (1u << uint(args.count - first)) - 1;
		}
		while (doubts != 0) {
			int i = bit_length(doubts) - 1;

			doubts ^= 1u << i;
			tally = merge(tally, tally_pair(args, first + u64(i)));
			screen.max_error = max(screen.max_error, round_down(tally.max_error));
		}
	}
	tally.max_error = max(tally.max_error, screen_max_error(screen));
	return tally;
}

FUNCTION Tally gather_tallies(Arguments args)
{
	Tally tally = empty_tally();

	for (uint i = THREAD; i < args.n_blocks; i += THREADS) {
		u64 address = args.tallies + i * TALLY_BYTES;
		Tally other = {load_u64(address), load_u64(address + 8), load_u64(address + 16)};

		tally = merge(tally, other);
	}
	return tally;
}

/* Leaves the block's tally in block_tallies[0], for thread 0. */
FUNCTION void merge_block(Tally tally)
{
	block_tallies[THREAD] = tally;
	for (uint left = THREADS / 2; left > 0; left /= 2) {
		barrier();
		if (THREAD < left)
			block_tallies[THREAD] = merge(block_tallies[THREAD], block_tallies[THREAD + left]);
	}
}

FUNCTION void copy_element(u64 address, u64 array, u64 index, int dtype)
{
	u64 first = u64(load_element(array, index * PARTS, dtype));
	u64 last = u64(load_element(array, index * PARTS + PARTS - 1, dtype));

	store_u64(address, BYTES(dtype) == 4 ? first | last << 32 : first);
	store_u64(address + 8, last);
}

FUNCTION void report(Arguments args, Tally tally)
{
	u64 address = args.phase == COUNT ? args.tallies + BLOCK * TALLY_BYTES : args.verdict;

	store_u64(address, tally.count);
	store_u64(address + 8, tally.first);
	store_u64(address + 16, tally.max_error);
	if (args.phase != CONCLUDE && BLOCK == 0)
		store_u64(args.verdict + ATOL_AT, args.atol);
	if (args.phase != COUNT && tally.count > 0) {
		copy_element(args.verdict + ACTUAL_AT, args.actual, tally.first, ACTUAL);
		copy_element(args.verdict + EXPECTED_AT, args.expected, tally.first, EXPECTED);
	}
}

FUNCTION void run_phase(Arguments args)
{
	if (args.phase == CLEAR) {
		for (uint bin = THREAD; bin < NOT_FINITE; bin += THREADS)
			store_u32(args.totals + 4 * bin, 0u);
		return;
	}
	if (args.rounding != 0 && args.phase != CONCLUDE) {
		histogram_clear();
		if (args.phase != COUNT)
			measure(args);
		if (args.phase == MEASURE) {
			add_to_totals(args);
			return;
		}
		args.atol = choose_atol(args);
	}
	merge_block(args.phase == CONCLUDE ? gather_tallies(args) : tally_thread(args));
	if (THREAD == 0)
		report(args, block_tallies[0]);
}
