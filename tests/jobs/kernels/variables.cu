__constant__ float weights[3];
__device__ unsigned calls = 100;

namespace tables {
static __device__ int squares[4];
}

__global__ void k(float *out, float x)
{
	*out = weights[0] + x * (weights[1] + x * weights[2]);
	tables::squares[calls % 4] += 9;
	calls++;
}
