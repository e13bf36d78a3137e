/* Writes its argument, of the type T. */
__global__ void k(T *out, T value)
{
	*out = value;
}
