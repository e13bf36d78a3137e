/* Takes a few nanoseconds a round on any device. */
__global__ void k(unsigned *out, unsigned rounds)
{
	unsigned x = out[0];
	for (unsigned i = 0; i < rounds; i++)
		x = x * x + i;
	out[0] = x;
}
