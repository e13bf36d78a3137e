/* Doubles x into y, after spinning for some rounds, unless it has a FLAW. */
enum { NONE, WRONG, OVERRUNS, CRASHES, DOES_NOT_COMPILE };

__global__ void k(unsigned *y, const unsigned *x, unsigned rounds)
{
	static_assert(FLAW != DOES_NOT_COMPILE, "flawed");
	unsigned i = threadIdx.x, noise = x[i];

	for (unsigned round = 0; round < rounds; round++)
		noise = noise * noise + round;
	*(volatile unsigned *)&y[i] = noise;
	*(volatile unsigned *)&y[i] = 2 * x[i] + (FLAW == WRONG && i == 2);
	if (FLAW == OVERRUNS)
		y[i + 4] = 0;
	if (FLAW == CRASHES)
		*(volatile int *)(size_t)(8 * x[0]) = 1;
}
