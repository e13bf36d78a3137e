/* One run of a CUDA compiler. */
#pragma once

#include "daemon/compiler/compilation.h"

/* With no `addresses`, it only finds out which kernels there are. */
struct cuda_build {
	const char **addresses; /* for each entry, an expression such as "&gemm<128, 8>" */
	size_t n_addresses;
	const char *variables; /* from probe_variables(), or NULL */
	bool omits_members;    /* the probes take every struct as opaque */
	const char *ptx;
	struct span cubin;    /* empty if the PTX is yet to be assembled */
	const char **symbols; /* for each entry, its mangled name */
	const char **probes;  /* and its probe's; then the probe for the variables */
	bool needs_nvcc;      /* NVRTC failed on something that nvcc may take */
	bool blames_entries;  /* it failed, but the code itself may be fine */
};

#define PRELUDE_NAME "gpud-prelude.cuh"

/* Such as "sm_90a": the suffix adds the instructions that only this architecture has. */
const char *build_architecture(struct compilation *compilation);
/* The header that comes before the user's code. */
const char *build_prelude(struct compilation *compilation, const struct cuda_build *build);
/* The expression for each of the build's `probes`, and NULL after the last. */
const char *build_probe(struct compilation *compilation, const struct cuda_build *build,
                        size_t index);

/* Both replace the compilation's log. */
bool nvcc_build(struct compilation *compilation, struct cuda_build *build);
bool nvrtc_build(struct compilation *compilation, struct cuda_build *build);
