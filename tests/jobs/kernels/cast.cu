/* Writes what it promised only to read. */
__global__ void k(const float *x)
{
	const_cast<float *>(x)[0] = -1;
}
