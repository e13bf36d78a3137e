/* c = a b in bfloat16, on Hopper. The copy engine (TMA) brings tiles of a and b into shared memory,
 * three at a time, and the tensor cores multiply them there (wgmma). A block of 256 threads makes
 * 128 x 128 of c. n is even; tiles that hang over an edge are filled with zeros. */
#include <cuda.h>
#include <cuda_bf16.h>

constexpr int TILE = 128, DEPTH = 64, STAGES = 3;

struct alignas(1024) Stage {
	__nv_bfloat16 a[TILE][DEPTH], b[2][DEPTH][TILE / 2];
};

__device__ unsigned shared(const void *p) { return __cvta_generic_to_shared(p); }

__device__ void load(void *to, const CUtensorMap &map, int row, int column, unsigned barrier)
{
	asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
	             " [%0], [%1, {%2, %3}], [%4];"
	             :: "r"(shared(to)), "l"(&map), "r"(column), "r"(row), "r"(barrier) : "memory");
}

__device__ void wait(unsigned barrier, int phase)
{
	asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
	             " @!done bra again; }" :: "r"(barrier), "r"(phase) : "memory");
}

/* A tile with a swizzle of 128 bytes: its rows come in eights, and b's halves lie apart. */
__device__ uint64_t describe(const void *tile)
{
	return shared(tile) / 16 | (sizeof(Stage::b) / 2 / 16) << 16 | (1024ull / 16) << 32 | 1ull << 62;
}

#define FOUR(i) "+f"(sum[i]), "+f"(sum[i + 1]), "+f"(sum[i + 2]), "+f"(sum[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"

__device__ void multiply(float (&sum)[64], const void *a, const void *b)
{
	asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {"
	             TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) "%60,%61,%62,%63}, %64, %65, 1, 1, 1, 0, 1;"
	             : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
	             : "l"(describe(a)), "l"(describe(b)));
}

__global__ __launch_bounds__(256, 2) void matmul(__nv_bfloat16 *c,
                                                 const __grid_constant__ CUtensorMap a,
                                                 const __grid_constant__ CUtensorMap b,
                                                 int m, int n, int k)
{
	extern __shared__ Stage stages[];
	__shared__ uint64_t arrived[STAGES];
	int top = blockIdx.y * TILE, left = blockIdx.x * TILE, steps = (k + DEPTH - 1) / DEPTH;
	float sum[64] = {};

	auto fetch = [&](int step) {
		Stage &stage = stages[step % STAGES];
		unsigned barrier = shared(&arrived[step % STAGES]);

		asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
		             :: "r"(barrier), "n"(sizeof(Stage)) : "memory");
		load(stage.a, a, top, step * DEPTH, barrier);
		load(stage.b[0], b, step * DEPTH, left, barrier);
		load(stage.b[1], b, step * DEPTH, left + TILE / 2, barrier);
	};
	for (int step = 0; threadIdx.x == 0 && step < min(STAGES, steps); step++) {
		asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;"
		             :: "r"(shared(&arrived[step])) : "memory");
		fetch(step);
	}
	__syncthreads();

	for (int step = 0; step < steps; step++) {
		Stage &stage = stages[step % STAGES];

		wait(shared(&arrived[step % STAGES]), step / STAGES % 2);
		asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
		for (int i = 0; i < DEPTH; i += 16)
			multiply(sum, &stage.a[threadIdx.x / 128 * 64][i], stage.b[0][i]);
		asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
		             : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48) :: "memory");
		__syncthreads();
		if (threadIdx.x == 0 && step + STAGES < steps)
			fetch(step + STAGES);
	}

#pragma unroll
	for (int i = 0; i < 64; i += 2) {
		int row = top + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;
		int column = left + i / 4 * 8 + threadIdx.x % 4 * 2;

		if (row < m && column < n)
			*(__nv_bfloat162 *)&c[(size_t)row * n + column] =
			        __floats2bfloat162_rn(sum[i], sum[i + 1]);
	}
}
