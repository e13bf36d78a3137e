__global__ void k(int *out)
{
	*(volatile int *)(size_t)out[0] = 1;
}
