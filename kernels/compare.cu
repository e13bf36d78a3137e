/* Compares `count` elements of FORMAT. One passes if it equals what is expected, if both are NaN,
 * or if its error is at most atol + rtol * abs(expected). Memory-bound, in three launches:
 *
 * MEASURE sums the expected finite values' squares; a negative `atol` becomes rtol times their
 * root mean square. COUNT tallies the failures of each block, and CONCLUDE, in one block, writes
 * the verdict. `tallies` has room for two for each of `n_blocks`. */
enum { MEASURE, COUNT, CONCLUDE };

typedef Type<FORMAT> Element;

/* In MEASURE, `amount` is a length, which is added as hypot() does so that nothing overflows. */
struct Tally {
	u64 count = 0;
	u64 first = ~0ull;
	double amount = 0; /* the largest error */

	__device__ void merge(const Tally &other, bool measures)
	{
		count += other.count;
		first = min(first, other.first);
		amount = measures ? hypot(amount, other.amount) : fmax(amount, other.amount);
	}
};

struct Verdict {
	Tally tally;
	double atol;
	u64 actual, expected;
};

/* Gives every thread the block's tally. */
__device__ Tally merge_block(Tally tally, bool measures)
{
	__shared__ u64 raw[THREADS * sizeof(Tally) / sizeof(u64)];
	Tally *all = (Tally *)raw;

	__syncthreads();
	all[threadIdx.x] = tally;
	for (unsigned half = THREADS / 2; half; half /= 2) {
		__syncthreads();
		if (threadIdx.x < half)
			all[threadIdx.x].merge(all[threadIdx.x + half], measures);
	}
	__syncthreads();
	return all[0];
}

__device__ Tally merge_blocks(const Tally *tallies, unsigned n_blocks, bool measures)
{
	Tally tally;

	for (unsigned i = threadIdx.x; i < n_blocks; i += THREADS)
		tally.merge(tallies[i], measures);
	return merge_block(tally, measures);
}

__device__ double error_of(Element actual, Element expected)
{
	if constexpr (FORMAT == BOOL)
		return !actual != !expected;
	if constexpr (FORMAT < FLOAT16)
		return actual > expected ? u64(actual) - u64(expected) : u64(expected) - u64(actual);

	double a = actual, e = expected;
	if (a == e || (isnan(a) && isnan(e)))
		return 0;
	return isfinite(a) && isfinite(e) ? fabs(a - e) : INFINITY;
}

extern "C" __global__ void compare(void *out, void *scratch, const void *actual_values, const void *expected_values,
                                   u64 count, double rtol, double atol, unsigned n_blocks, unsigned phase)
{
	const Element *actual = (const Element *)actual_values, *expected = (const Element *)expected_values;
	Tally *lengths = (Tally *)scratch, *failures = lengths + n_blocks;
	u64 first = blockIdx.x * THREADS + threadIdx.x, step = n_blocks * THREADS;
	Tally tally;

	if (phase == MEASURE) {
		for (u64 i = first; i < count; i += step) {
			double value = expected[i];

			if (!isfinite(value))
				continue;
			tally.count++;
			tally.amount = FORMAT == FLOAT64 ? hypot(tally.amount, value) : tally.amount + value * value;
		}
		tally.amount = FORMAT == FLOAT64 ? tally.amount : sqrt(tally.amount);
		lengths[blockIdx.x] = merge_block(tally, true);
		return;
	}
	if (atol < 0) {
		Tally length = merge_blocks(lengths, n_blocks, true);

		atol = rtol * length.amount / sqrt(double(max(length.count, 1ull)));
	}
	if (phase == COUNT) {
		for (u64 i = first; i < count; i += step) {
			double error = error_of(actual[i], expected[i]);
			bool fails = isinf(error) || error > atol + rtol * fabs(double(expected[i]));

			tally.merge({fails, fails ? i : ~0ull, error}, false);
		}
		failures[blockIdx.x] = merge_block(tally, false);
		return;
	}

	Verdict verdict = {merge_blocks(failures, n_blocks, false), atol};
	if (verdict.tally.count) {
		memcpy(&verdict.actual, &actual[verdict.tally.first], sizeof(Element));
		memcpy(&verdict.expected, &expected[verdict.tally.first], sizeof(Element));
	}
	if (threadIdx.x == 0)
		*(Verdict *)out = verdict;
}
