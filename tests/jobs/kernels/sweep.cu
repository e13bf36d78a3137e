/* Each thread adds 1 to an element of x, from `first` on, wherever that is. */
__global__ void k(const float *before, float *x, const float *after, int first, unsigned count)
{
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;

	if (i < count)
		x[first + (long long)i] += 1;
}
