/* A whole program with all that `inspect` has to find. */
#include <cstdio>
#include <vector>

#include "everything.cuh"

struct Particle {
	float3 position;
	int id;
	double *weights;
};

__constant__ float taps[2][8], gain = 2;
namespace stats {
__device__ Particle last;
}

__device__ float twice(float x) { return 2 * x; }

template <float (*F)(float)> __global__ void apply(float *values)
{
	values[threadIdx.x] = F(values[threadIdx.x]) * taps[0][threadIdx.x] * gain;
}

/* __global__ void commented(int *no) {} */
extern "C" __global__ void __launch_bounds__(int{128}, 2) __cluster_dims__(2, 1, 1)
        move(Particle *all, // in place
             const Particle shift, unsigned int, int count = {})
{
	stats::last = all[count] = shift;
}

static __global__ void fill(int *ints) { *ints = 1; }
static __global__ void fill(float *floats) { *floats = 1; }

#if 0
__global__ void unused(Missing *missing) {}
#endif

int main()
{
	std::vector<float> host(8);
	apply<twice><<<1, 8>>>(nullptr);
	fill<<<1, 1>>>((int *)nullptr);
	fill<<<1, 1>>>((float *)nullptr);
	detail::scale<double><<<1, 1>>>(nullptr, 2);
}
