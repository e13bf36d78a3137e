#include "daemon/compiler/cuda/occupancy.h"

#include <cuda_occupancy.h>

enum { WARP = 32, MAX_THREADS = 1024, REGISTERS = 65536, SMALLEST_BLOCK = 64 };

/* What a multiprocessor has, from the table of compute capabilities in CUDA's programming guide. */
static const struct multiprocessor {
	uint32_t target, threads, shared_kib;
} multiprocessors[] = {
        {50, 2048, 64},   {52, 2048, 96},   {60, 2048, 64},   {61, 2048, 96},   {70, 2048, 96},
        {72, 2048, 96},   {75, 1024, 64},   {80, 2048, 164},  {86, 1536, 100},  {87, 1536, 164},
        {89, 1536, 100},  {90, 2048, 228},  {100, 2048, 228}, {103, 2048, 228}, {110, 1536, 228},
        {120, 1536, 100}, {121, 1536, 100},
};

static enum occupancy_limit limit_of(unsigned factors)
{
	if (factors & OCC_LIMIT_WARPS)
		return OCCUPANCY_THREADS;
	if (factors & OCC_LIMIT_REGISTERS)
		return OCCUPANCY_REGISTERS;
	return factors & OCC_LIMIT_SHARED_MEMORY ? OCCUPANCY_SHARED_MEMORY : OCCUPANCY_BLOCKS;
}

static void calculate(const struct multiprocessor *has, struct signature *signature)
{
	struct resources_used *used = &signature->used;
	size_t reserved = has->target >= 80 ? KIB : 0;
	cudaOccDeviceProp device = {
	        .computeMajor = (int)has->target / 10,
	        .computeMinor = (int)has->target % 10,
	        .maxThreadsPerBlock = MAX_THREADS,
	        .maxThreadsPerMultiprocessor = (int)has->threads,
	        .regsPerBlock = REGISTERS,
	        .regsPerMultiprocessor = REGISTERS,
	        .warpSize = WARP,
	        .sharedMemPerBlock = 48 * KIB,
	        .sharedMemPerMultiprocessor = has->shared_kib * KIB,
	        .numSms = 1,
	        .sharedMemPerBlockOptin = has->shared_kib * KIB - reserved,
	        .reservedSharedMemPerBlock = reserved,
	};
	cudaOccFuncAttributes kernel = {.maxThreadsPerBlock = MAX_THREADS,
	                                .numRegs = (int)used->registers,
	                                .sharedSizeBytes = signature->shared_bytes,
	                                .numBlockBarriers = (int)used->barriers};
	cudaOccDeviceState state = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};
	uint32_t required = used->block[0] * used->block[1] * used->block[2];
	uint32_t largest = required ?: MIN(used->max_threads ?: MAX_THREADS, MAX_THREADS);
	cudaOccResult result;

	for (uint32_t i = 0, threads = 0; i < ARRAY_LENGTH(used->occupancy) && threads < largest;
	     i++) {
		threads = required ?: MIN((uint32_t)SMALLEST_BLOCK << i, largest);
		if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state,
		                                            (int)threads, 0) != CUDA_OCC_SUCCESS)
			return;

		uint32_t blocks = (uint32_t)result.activeBlocksPerMultiprocessor;
		used->occupancy[i] = (struct occupancy){
		        threads, blocks, 100 * blocks * roundup(threads, WARP) / has->threads,
		        limit_of(result.limitingFactors)};
	}
}

void occupancy_calculate(uint32_t target, struct signature *signature)
{
	for (size_t i = 0; i < ARRAY_LENGTH(multiprocessors); i++)
		if (multiprocessors[i].target == target)
			calculate(&multiprocessors[i], signature);
}
