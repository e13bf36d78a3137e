/* Kernels that launch kernels. */
#include <cstdio>

__device__ int step = 1;

/* o[i] += step */
static __global__ void add(int *o)
{
	o[threadIdx.x] += step;
}

__global__ void parent(int *o, int n)
{
	add<<<1, n>>>(o);
}

/* Adds `depth` to o[0], one launch after another. */
__global__ void descend(int *o, int depth)
{
	if (!depth)
		return;
	++*o;
	descend<<<1, 1, 0, cudaStreamTailLaunch>>>(o, depth - 1);
}

template <int N> __global__ void greet()
{
	printf("child %d\n", N);
}

__global__ void greeter()
{
	greet<7><<<1, 1>>>();
}

__global__ void stray(int *o)
{
	add<<<1, 1>>>(o + (1ull << 40));
}
