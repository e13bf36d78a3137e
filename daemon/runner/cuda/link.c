/* The kernel that follows each launch of a chain. In a graph, it costs far less than copying the
 * zones back and writing a fence. */
#include <assert.h>

#include "daemon/ipc/embed.h"
#include "daemon/runner/cuda/context.h"

EMBED_TEXT(link_ptx, EMBEDDED("daemon/runner/cuda/link.ptx"));

struct link_zones {
	CUdeviceptr before, after;
	uint32_t overlap; /* of `after` with the buffer */
	uint32_t poison;
};

static_assert(CHECKED_BYTES == 4352 && sizeof(struct link_zones[MAX_CHAIN_CHECKS]) == 384,
              "see link.ptx");

void cuda_open_chains(struct context *context)
{
	CUmodule module;

	context->can_chain = driver.cuModuleLoadData(&module, link_ptx) == CUDA_SUCCESS &&
	                     driver.cuModuleGetFunction(&cuda_context(context)->link, module,
	                                                "link") == CUDA_SUCCESS;
}

bool cuda_launch_link(struct cuda_context *cuda, struct chain_link *link, struct memory *evidence,
                      struct error *err)
{
	CUlaunchConfig config = {
	        1, 1, 1, CHECKED_BYTES / sizeof(uint64_t), 1, 1, .hStream = cuda->stream};
	CUdeviceptr fence_at = cuda_address((struct slice){.memory = cuda->fence});
	CUdeviceptr evidence_at = cuda_address((struct slice){.memory = evidence});
	struct link_zones zones[MAX_CHAIN_CHECKS] = {0};
	uint32_t fence = link->fence = ++cuda->last_fence;
	uint32_t count = link->n_checks;

	for (size_t i = 0; i < count; i++) {
		struct slice buffer = link->checks[i].buffer;
		uint32_t overlap = buffer.size % SLICE_ALIGNMENT;

		zones[i] = (struct link_zones){cuda_address(buffer) - CHECKED_BYTES,
		                               cuda_address(buffer) + buffer.size - overlap,
		                               overlap, link->checks[i].poison};
	}
	return cuda_ok(driver.cuLaunchKernelEx(
	                       &config, cuda->link,
	                       (void *[]){&fence_at, &evidence_at, &fence, &count, zones}, NULL),
	               "check the guard zones", err);
}
