/* Variables of several types, all of which the kernel reads. */
struct Settings { int steps; float rate; };

__constant__ float c[4];
__constant__ float4 planes[2];
__constant__ Settings settings;
__constant__ struct { double scale; } unnamed;
__device__ unsigned counter;

namespace tables {
static __device__ short inner[2];
}
namespace {
__device__ int hidden[2];
}

__global__ void k(float *o)
{
	*o = c[1] + planes[1].x + settings.rate + unnamed.scale + counter + tables::inner[1]++ +
	     hidden[1]++;
}

#ifdef HOST_CODE
int main()
{
	cudaDeviceSynchronize();
}
#endif
