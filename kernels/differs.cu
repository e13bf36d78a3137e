/* Sets *flag if two buffers differ in their first `size` bytes. Both start on a word, and can be
 * read up to the end of their last one. Memory-bound. */
extern "C" __global__ void differs(unsigned *flag, const unsigned *a, const unsigned *b, size_t size)
{
	size_t step = size_t(gridDim.x) * THREADS;

	for (size_t i = blockIdx.x * THREADS + threadIdx.x; 4 * i < size; i += step)
		if ((a[i] ^ b[i]) << 8 * (4 - min(size - 4 * i, size_t(4))))
			*flag = 1;
}
