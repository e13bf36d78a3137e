/* Reduces a strided axis; reduce.cuh has the contract. Memory-bound: each element is read once.
 * A thread owns WIDTH adjacent columns, and has LOADS rows of them in flight. A group of threads is
 * `across` wide and `down` deep, so its loads are adjacent in memory even when rows are short.
 * STACKED says that `down` is over 1. */
typedef Pack<In, WIDTH> Vector;

/* Leaves the group's results in its top row of threads. */
__device__ inline void merge_down(Result (&results)[WIDTH], unsigned y, unsigned across, unsigned down)
{
	__shared__ Total totals[WIDTH][THREADS];
	__shared__ unsigned indices[FINDS ? WIDTH : 1][THREADS];

	for (unsigned left = down; left > 1; left -= left / 2) {
		unsigned staying = left - left / 2;

#pragma unroll
		for (int i = 0; i < WIDTH && y >= staying && y < left; i++) {
			totals[i][threadIdx.x] = results[i].total;
			if (FINDS)
				indices[i][threadIdx.x] = results[i].index;
		}
		__syncthreads();
#pragma unroll
		for (int i = 0; i < WIDTH && y + staying < left; i++)
			results[i].merge(totals[i][threadIdx.x + staying * across],
			                 FINDS ? indices[i][threadIdx.x + staying * across] : 0);
	}
}

template <bool Masks>
__device__ inline void take_pass(Result (&results)[WIDTH], const Vector *__restrict__ next, Index stride,
                                 unsigned row, unsigned down, unsigned count)
{
	Vector loaded[LOADS];

#pragma unroll
	for (int i = 0; i < LOADS; i++)
		if (!Masks || row + i * down < count)
			loaded[i] = next[i * stride];
#pragma unroll
	for (int column = 0; column < WIDTH; column++) {
#pragma unroll
		for (int i = 0; i < LOADS; i++)
			results[column].take(!Masks || row + i * down < count ? widen(loaded[i].at[column]) : neutral(), row + i * down);
		results[column].end_pass();
	}
}

extern "C" __global__ void __launch_bounds__(THREADS)
	reduce_columns(void *out, void *indices_out, const void *__restrict__ in, const void *indices_in,
                       Index outer, Index length, u64 full_length, unsigned chunk, Index n_chunks, Index inner,
                       unsigned across, unsigned down)
{
	Index n_vectors = inner / WIDTH;
	Index n_tiles = (n_vectors + across - 1) / across;
	unsigned groups = THREADS / (across * down);
	unsigned group = threadIdx.x / (across * down);
	unsigned y = STACKED ? threadIdx.x / across % down : 0;
	Index tile = block_number() * groups + group;
	Index item = tile / n_tiles;
	Index x = tile % n_tiles * across + threadIdx.x % across;
	Index slab = IS_LAST ? item : item / n_chunks;
	Index first = IS_LAST ? 0 : item % n_chunks * chunk;
	bool works = group < groups && slab < outer && x < n_vectors;
	unsigned count = works ? min(length - first, Index(chunk)) : 0;
	Result results[WIDTH];

	const Vector *next = (const Vector *)in + (slab * length + first + y) * n_vectors + x;
	Index stride = down * n_vectors;
	unsigned row = y;
	for (; row + (LOADS - 1) * down < count; row += LOADS * down, next += LOADS * u64(stride))
		take_pass<false>(results, next, stride, row, down, count);
	if (row < count)
		take_pass<true>(results, next, stride, row, down, count);
	if (STACKED)
		merge_down(results, group < groups ? y : down, across, down);
	if (!works || y)
		return;

	Pack<long long, WIDTH> positions;
	Pack<Out, WIDTH> values;
#pragma unroll
	for (int i = 0; i < WIDTH; i++) {
		if (FINDS)
			positions.at[i] = results[i].position(first, (const long long *)indices_in,
			                                      slab * length * inner + x * WIDTH + i, inner);
		values.at[i] = results[i].value(full_length);
	}
	if (FINDS)
		((Pack<long long, WIDTH> *)(IS_LAST ? out : indices_out))[item * n_vectors + x] = positions;
	if (!FINDS || !IS_LAST)
		((Pack<Out, WIDTH> *)out)[item * n_vectors + x] = values;
}
