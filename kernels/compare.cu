/* The entry point for portable/compare.inc, which has the contract. */
extern "C" __global__ void __launch_bounds__(THREADS)
        compare(void *verdict, void *totals, void *tallies, const void *actual, const void *expected, u64 count,
                Float64 rtol, Float64 atol, Float64 rounding, uint n_blocks, uint phase)
{
	run_phase({u64(verdict), u64(totals), u64(tallies), u64(actual), u64(expected), count, rtol, atol, rounding,
	           n_blocks, phase});
}
