/* Each block adds up its 256 elements of x, by halves, in shared memory.
 *
 * This has a race: a thread may read a partial sum before another has written it. The result is
 * often right all the same. `-P BARRIER=1` mends it. */
#ifndef BARRIER
#define BARRIER 0
#endif

__global__ void sum(int *sums, const int *x)
{
	__shared__ int partial[256];
	unsigned i = threadIdx.x;

	partial[i] = x[blockIdx.x * 256 + i];
	__syncthreads();
	for (unsigned half = 128; half; half /= 2) {
		if (i < half)
			partial[i] += partial[i + half];
		if (BARRIER)
			__syncthreads();
	}
	if (i == 0)
		sums[blockIdx.x] = partial[0];
}
