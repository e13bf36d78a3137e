/* Follows each launch of a chain. If the buffers' guard zones hold their poison, it writes the
 * fence. Else it copies the zones to the evidence, sets *is_found, and faults. One block, with a
 * thread for each 8 bytes of a zone. The second zone starts at the buffer's last aligned byte. */
typedef unsigned long long u64;

struct Checks {
	struct {
		const u64 *buffer;
		u64 size;
		u64 poison;
	} at[MAX_CHECKS];
};

extern "C" __global__ void __launch_bounds__(THREADS)
check_link(volatile unsigned *fence_word, u64 *is_found, u64 fence, u64 count, Checks checks)
{
	int thread = threadIdx.x;
	u64 *evidence = is_found + 1 + thread;
	bool differs = false;

	for (int i = 0; i < count; i++) {
		auto check = checks.at[i];
		int overlap = check.size % ALIGNMENT;
		int own_bytes = max(overlap - 8 * thread, 0);
		u64 before = check.buffer[thread - THREADS];
		u64 after = check.buffer[(check.size - overlap) / 8 + thread];

		differs |= before != check.poison ||
		           (own_bytes < 8 && (after ^ check.poison) >> 8 * own_bytes);
	}
	if (!__syncthreads_or(differs)) {
		if (thread == 0)
			*fence_word = fence;
		return;
	}
	for (int i = 0; i < count; i++, evidence += 2 * THREADS) {
		auto check = checks.at[i];

		evidence[0] = check.buffer[thread - THREADS];
		evidence[THREADS] = check.buffer[(check.size - check.size % ALIGNMENT) / 8 + thread];
	}
	*is_found = 1;
	__threadfence_system();
	__syncthreads();
	__trap();
}
