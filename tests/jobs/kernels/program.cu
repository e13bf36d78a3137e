// A whole program. Its host code must never run.
#include <cuda_runtime.h>

#include <cstdlib>
#include <iostream>
#include <vector>

#define CHECK(call)                                                          \
	do {                                                                 \
		cudaError_t status = (call);                                 \
		if (status != cudaSuccess) {                                 \
			std::cerr << cudaGetErrorString(status) << std::endl; \
			std::exit(EXIT_FAILURE);                             \
		}                                                            \
	} while (0)

#ifndef BIAS
#define BIAS 0
#endif

static struct Bomb {
	Bomb() { std::abort(); }
} bomb;

__constant__ float offset;

__global__ void saxpy(int n, float a, const float *__restrict__ x, float *__restrict__ y)
{
	int i = blockIdx.x * blockDim.x + threadIdx.x;

	if (i < n)
		y[i] += a * x[i] + offset + BIAS;
}

template <typename T, int STEP> __global__ void ramp(T *out)
{
	out[threadIdx.x] = STEP * threadIdx.x;
}

namespace demo {
static __global__ void greet(int n)
{
	printf("hello %d\n", n);
}
} // namespace demo

int main(int argc, char **argv)
{
	std::vector<float> host(256);
	float *x, *y;

	CHECK(cudaMalloc(&x, host.size() * sizeof(float)));
	CHECK(cudaMalloc(&y, host.size() * sizeof(float)));
	ramp<float, 1><<<1, 256>>>(x);
	saxpy<<<1, 256>>>(256, 2.0f, x, y);
	demo::greet<<<1, 1>>>(argc);
	CHECK(cudaMemcpy(host.data(), y, host.size() * sizeof(float), cudaMemcpyDeviceToHost));
	std::cout << argv[0] << ": " << host[1] << std::endl;
}
