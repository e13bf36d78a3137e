/* Looks for a value among `count` elements of x, from `first` on, wherever that is. */
__global__ void k(int *found, const float *x, float value, int first, unsigned count)
{
	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;

	if (i < count && x[first + (long long)i] == value)
		*found = 1;
}
