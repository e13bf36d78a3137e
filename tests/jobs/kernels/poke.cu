/* Adds 1 to one element, wherever that is. */
__global__ void k(float *x, int index)
{
	x[index] += 1;
}
