/* NVIDIA's tools, as far as a runner must behave differently under them. gpuctl names one to its
 * private daemon, and that to its runner. No request can. */
#pragma once

#include <string.h>

enum tool {
	TOOL_NONE,
	TOOL_SANITIZER, /* Compute Sanitizer */
	TOOL_INITCHECK, /* the same, when it looks for reads of what nobody wrote */
	TOOL_PROFILER,  /* Nsight Compute */
	N_TOOLS
};

/* The symbols of gpud's own CUDA kernels start so, which lets the tools pass them over. */
#define BUILTIN_PREFIX "gpud_"

/* The sanitizer passes over gpud's kernels and cuBLAS's. Any that this misses is checked. */
#define UNCHECKED_KERNELS UNCHECKED_BY_ALL "|^nvjet_|^sm[0-9]+_xmma_|^cutlass3x_sm[0-9]+_"
/* racecheck crashes if it is to pass over those that cuBLAS has for Hopper. */
#define UNCHECKED_BY_ALL                                                    \
	"^" BUILTIN_PREFIX "|^sm[5-8][0-9]_xmma_|^_ZN8cublasLt|cublasGemv|" \
	"^_ZN7cutlass7Kernel2?I[0-9]+cutlass_[0-9]+_|"                      \
	"^(maxwell|volta|turing|ampere)_.*gemm.*_[0-9]+x[0-9]+.*_[nt][nt]$"

/* The profiler runs a launch many times over, so it gets only this many steps of each kernel. */
enum { MAX_PROFILED_STEPS = 8 };

static inline const char *tool_name(enum tool tool)
{
	return (const char *[N_TOOLS]){"none", "sanitizer", "initcheck", "profiler"}[tool];
}

/* Any other name gives TOOL_NONE. */
static inline enum tool tool_from_name(const char *name)
{
	enum tool tool = N_TOOLS - 1;

	while (tool != TOOL_NONE && strcmp(name, tool_name(tool)) != 0)
		tool--;
	return tool;
}
