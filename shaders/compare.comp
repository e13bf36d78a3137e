/* The entry point for kernels/portable/compare.inc, which has the contract. */
layout(push_constant) uniform Given {
	Memory verdict, totals, tallies;
	ConstMemory actual, expected;
	u64 count;
	Float64 rtol, atol, rounding;
	uint n_blocks, phase;
};

void main()
{
	run_phase(Arguments(u64(verdict), u64(totals), u64(tallies), u64(actual), u64(expected), count, rtol, atol,
	                    rounding, n_blocks, phase));
}
