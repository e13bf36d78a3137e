/* Does a small job's copies and fills, between the device and pinned memory too. Each block takes
 * BLOCK_BYTES of one move. If there is a fence, the last block to finish signals it. */
struct Moves {
	struct Tally {
		unsigned n_finished;
		volatile unsigned fence;
	} *tally;
	const volatile unsigned *next_fence;
	volatile unsigned *fence_word; /* or null */
	struct {
		char *to;
		const char *from; /* null for a fill */
		unsigned size;
		unsigned word;
		unsigned first_block;
		unsigned end_block;
	} at[MAX_MOVES];
};

enum { BLOCK_BYTES = THREADS * sizeof(uint4) };

static __device__ void move_block(char *to, const char *from, unsigned size, unsigned word)
{
	unsigned n_vectors = ((size_t)to | (size_t)from) % sizeof(uint4) ? 0 : size / sizeof(uint4);

	if (threadIdx.x < n_vectors)
		((uint4 *)to)[threadIdx.x] =
		        from ? ((const uint4 *)from)[threadIdx.x] : uint4{word, word, word, word};
	for (unsigned i = n_vectors * sizeof(uint4) + threadIdx.x; i < size; i += THREADS)
		to[i] = from ? from[i] : word >> i % 4 * 8;
}

extern "C" __global__ void __launch_bounds__(THREADS) mover(const Moves moves)
{
	bool signals = moves.fence_word && threadIdx.x == 0;
	/* Reads of one word over the bus take turns, so only one block makes it. */
	unsigned fence = signals && blockIdx.x == 0 ? *moves.next_fence : 0;

#pragma unroll
	for (int i = 0; i < MAX_MOVES; i++) {
		auto move = moves.at[i];
		unsigned start = (blockIdx.x - move.first_block) * BLOCK_BYTES;

		if (blockIdx.x >= move.end_block)
			continue;
		move_block(move.to + start, move.from ? move.from + start : nullptr,
		           min(move.size - start, (unsigned)BLOCK_BYTES), move.word);
		break;
	}
	if (!moves.fence_word)
		return;
	__syncthreads();
	if (!signals)
		return;
	if (blockIdx.x == 0)
		moves.tally->fence = fence;
	__threadfence();
	if (atomicInc(&moves.tally->n_finished, gridDim.x - 1) != gridDim.x - 1)
		return;
	__threadfence_system();
	*moves.fence_word = moves.tally->fence;
}
