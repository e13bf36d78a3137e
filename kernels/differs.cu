/* Sets *flag if two buffers differ in their first `size` bytes. With `mends`, it instead makes `a`
 * equal to `b`, and writes only the words that differ. Both start on a word, and can be used up to
 * the end of their last one. Memory-bound. */
extern "C" __global__ void differs(unsigned *flag, unsigned *a, const unsigned *b, size_t size,
                                   size_t mends)
{
	size_t step = size_t(gridDim.x) * THREADS;

	for (size_t i = blockIdx.x * THREADS + threadIdx.x; 4 * i < size; i += step) {
		unsigned inside = ~0u >> 8 * (4 - min(size - 4 * i, size_t(4)));
		unsigned changed = (a[i] ^ b[i]) & inside;

		if (changed && mends)
			a[i] ^= changed;
		else if (changed)
			*flag = 1;
	}
}
