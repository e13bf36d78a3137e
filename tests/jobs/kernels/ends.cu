/* Copies the first and the last word of a buffer. */
__global__ void k(unsigned *out, const void *in, int n_words)
{
	out[0] = ((const unsigned *)in)[0];
	out[1] = ((const unsigned *)in)[n_words - 1];
}
