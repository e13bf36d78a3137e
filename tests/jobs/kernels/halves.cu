#include <cuda_bf16.h>
#include <cuda_fp16.h>

__global__ void scale(half *y, const half *__restrict__ x, half a)
{
	y[threadIdx.x] = __hmul(x[threadIdx.x], a);
}

__global__ void add_pairs(half2 *y, const half2 *x)
{
	y[threadIdx.x] = __hadd2(y[threadIdx.x], x[threadIdx.x]);
}

__global__ void widen(float *y, const nv_bfloat16 *x, __nv_bfloat16 a)
{
	y[threadIdx.x] = __bfloat162float(x[threadIdx.x]) + __bfloat162float(a);
}
