/* Reduces contiguous rows; reduce.cuh has the contract. Memory-bound: each element is read once.
 * LANES threads share a chunk, and each such group takes ROWS chunks at once. In a pass, a thread
 * has LOADS vectors of WIDTH elements in flight for each. Vectors are aligned in memory, wherever
 * a row starts, so those at its two ends are masked. */
enum { GROUPS = THREADS / LANES, WARP = 32 };

typedef Pack<In, WIDTH> Vector;

template <bool Masks>
__device__ inline void take_each(Result &result, const Vector (&loaded)[LOADS], unsigned first, unsigned count)
{
#pragma unroll
	for (int i = 0; i < LOADS * WIDTH; i++) {
		unsigned at = first + i / WIDTH * LANES * WIDTH + i % WIDTH;

		result.take(!Masks || at < count ? widen(loaded[i / WIDTH].at[i % WIDTH]) : neutral(), at);
	}
}

/* Short rows are bound by arithmetic, so masks and positions are constants until the pass ends. */
__device__ inline void find_masked(Result &result, const Vector (&loaded)[LOADS], int first, int count)
{
	int found = -1;

#pragma unroll
	for (int i = 0; i < LOADS * WIDTH; i++) {
		int step = i / WIDTH * LANES * WIDTH + i % WIDTH;
		Value value = widen(loaded[i / WIDTH].at[i % WIDTH]);

		if (step < count - first && (i >= WIDTH || step >= -first) && beats(value, result.total)) {
			result.total = value;
			found = step;
		}
	}
	if (found >= 0)
		result.index = first + found;
}

/* Bytes come too fast to be taken one by one: they are added four at a time, and searched for
 * their position only in the rare pass that holds a new best. */
__device__ inline void take_whole(Result &result, const Vector (&loaded)[LOADS], unsigned first)
{
	if constexpr (sizeof(In) == 1 && WIDTH >= 4) {
		unsigned words[(LOADS * WIDTH + 3) / 4];
		int best = neutral();

		memcpy(words, loaded, sizeof(words));
#pragma unroll
		for (unsigned word : words) {
			if (IN == BOOL)
				word = __vsetne4(word, 0);
#if __CUDA_ARCH__ >= 610
			if (ADDS)
				best = IN == INT8 ? __dp4a(int(word), 0x01010101, best) : __dp4a(word, 0x01010101u, unsigned(best));
#else
			for (int i = 0; ADDS && i < 4; i++)
				best += int(In(word >> 8 * i));
#endif
#pragma unroll
			for (int i = 0; !ADDS && i < 4; i++)
				best = RISES ? max(best, int(In(word >> 8 * i))) : min(best, int(In(word >> 8 * i)));
		}
		if (!FINDS)
			result.take(best, 0);
		if (!FINDS || !beats(best, result.total))
			return;
	}
	take_each<false>(result, loaded, first, 0);
}

/* Leaves the group's result in its first lane. */
__device__ inline void merge_lanes(Result &result)
{
#pragma unroll
	for (int step = (LANES < WARP ? LANES : WARP) / 2; step; step /= 2)
		result.merge(__shfl_xor_sync(~0u, result.total, step),
		             FINDS ? __shfl_xor_sync(~0u, result.index, step) : 0);
	if (LANES <= WARP)
		return;

	__shared__ Total totals[THREADS / WARP];
	__shared__ unsigned indices[THREADS / WARP];
	unsigned warp = threadIdx.x / WARP;

	if (ROWS > 1)
		__syncthreads();
	if (threadIdx.x % WARP == 0) {
		totals[warp] = result.total;
		indices[warp] = result.index;
	}
	__syncthreads();
	if (threadIdx.x % LANES == 0)
		for (int i = 1; i < LANES / WARP; i++)
			result.merge(totals[warp + i], indices[warp + i]);
}

extern "C" __global__ void __launch_bounds__(THREADS)
	reduce_rows(void *out, void *indices_out, const void *__restrict__ in, const void *indices_in,
                    Index outer, Index length, u64 full_length, unsigned chunk, Index n_chunks)
{
	Index first_item = block_number() * GROUPS * ROWS + threadIdx.x / LANES;
	Result results[ROWS];
	const Vector *vectors[ROWS];
	unsigned skips[ROWS], counts[ROWS]; /* elements before the chunk in its first vector, and in it */
	unsigned longest = 0;

#pragma unroll
	for (int r = 0; r < ROWS; r++) {
		Index item = first_item + r * GROUPS;
		Index row = IS_LAST ? item : item / n_chunks;
		Index first = (item - row * n_chunks) * chunk;
		Index start = row * length + first;

		vectors[r] = (const Vector *)in + start / WIDTH;
		counts[r] = row < outer ? min(length - first, Index(chunk)) : 0;
		skips[r] = counts[r] ? start % WIDTH : 0;
		longest = max(longest, skips[r] + counts[r]);
	}

	for (unsigned pass = threadIdx.x % LANES; pass * WIDTH < longest; pass += LANES * LOADS) {
		Vector loaded[ROWS][LOADS];

#pragma unroll
		for (int r = 0; r < ROWS; r++)
#pragma unroll
			for (int i = 0; i < LOADS; i++)
				if ((pass + i * LANES) * WIDTH < skips[r] + counts[r])
					loaded[r][i] = vectors[r][pass + i * LANES];
#pragma unroll
		for (int r = 0; r < ROWS; r++) {
			unsigned first = pass * WIDTH - skips[r]; /* wraps, for what lies before the chunk */
			bool is_whole = first < counts[r] && first + ((LOADS - 1) * LANES + 1) * WIDTH <= counts[r];

			/* Only where whole warps go the same way is a second copy of the code a gain. */
			if (LANES >= WARP && is_whole)
				take_whole(results[r], loaded[r], first);
			else if (FINDS)
				find_masked(results[r], loaded[r], first, counts[r]);
			else
				take_each<true>(results[r], loaded[r], first, counts[r]);
			results[r].end_pass();
		}
	}

#pragma unroll
	for (int r = 0; r < ROWS; r++) {
		Index item = first_item + r * GROUPS;

		merge_lanes(results[r]);
		if (threadIdx.x % LANES || item >= outer * n_chunks)
			continue;
		if (FINDS) {
			Index row = IS_LAST ? item : item / n_chunks;

			((long long *)(IS_LAST ? out : indices_out))[item] = results[r].position(
				IS_LAST ? 0 : item % n_chunks * chunk, (const long long *)indices_in, row * length, 1);
		}
		if (!FINDS || !IS_LAST)
			((Out *)out)[item] = results[r].value(full_length);
	}
}
