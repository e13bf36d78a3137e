#include <cub/block/block_reduce.cuh>

template <int THREADS> __global__ void __launch_bounds__(THREADS) sum(int *out)
{
	using BlockReduce = cub::BlockReduce<int, THREADS>;
	__shared__ typename BlockReduce::TempStorage storage;
	int total = BlockReduce(storage).Sum((int)threadIdx.x);

	if (threadIdx.x == 0)
		*out = total;
}
