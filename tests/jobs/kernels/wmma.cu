#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

/* The corners of the product of two 16 x 16 matrices. */
__global__ void k(float *corners, const half *a, const half *b)
{
	__shared__ __align__(32) float product[16 * 16];
	wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_tile;
	wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b_tile;
	wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;

	wmma::fill_fragment(sum, 0.0f);
	wmma::load_matrix_sync(a_tile, a, 16);
	wmma::load_matrix_sync(b_tile, b, 16);
	wmma::mma_sync(sum, a_tile, b_tile, sum);
	wmma::store_matrix_sync(product, sum, 16, wmma::mem_row_major);
	__syncthreads();
	if (threadIdx.x < 2)
		corners[threadIdx.x] = product[threadIdx.x * 255];
}
