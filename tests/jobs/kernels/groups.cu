#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

namespace cg = cooperative_groups;

__global__ void sum_tiles(int *out)
{
	auto tile = cg::tiled_partition<32>(cg::this_thread_block());
	int sum = cg::reduce(tile, (int)threadIdx.x, cg::plus<int>());

	if (tile.thread_rank() == 0)
		out[tile.meta_group_rank()] = sum;
}

/* Every block sees the count of all threads, which takes a barrier across the grid. */
__global__ void count_grid(int *out, int *count)
{
	atomicAdd(count, 1);
	cg::this_grid().sync();
	if (threadIdx.x == 0)
		out[blockIdx.x] = *count;
}

#if __CUDA_ARCH__ >= 900
__device__ void read_next_block(int *out)
{
	__shared__ int own;
	cg::cluster_group cluster = cg::this_cluster();

	own = blockIdx.x;
	cluster.sync();
	out[blockIdx.x] =
	        *cluster.map_shared_rank(&own, (cluster.block_rank() + 1) % cluster.num_blocks());
	cluster.sync();
}

__global__ void rotate(int *out)
{
	read_next_block(out);
}

__global__ void __cluster_dims__(2, 1, 1) rotate_pairs(int *out)
{
	read_next_block(out);
}
#endif
