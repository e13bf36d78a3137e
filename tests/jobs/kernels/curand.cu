#include <curand_kernel.h>

__global__ void seed(curandState *states, unsigned long long seed)
{
	curand_init(seed, threadIdx.x, 0, &states[threadIdx.x]);
}

/* 1 for each thread whose uniform values have a mean near a half. */
__global__ void draw(int *is_fair, curandState *states)
{
	curandState state = states[threadIdx.x];
	float sum = 0;

	for (int i = 0; i < 10000; i++)
		sum += curand_uniform(&state);
	is_fair[threadIdx.x] = fabsf(sum - 5000) < 200;
}
