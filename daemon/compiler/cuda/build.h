/* One run of a CUDA compiler. */
#pragma once

#include "daemon/compiler/cuda/notes.h"

/* What is known of CUDA C++ code, for all its builds. */
struct cuda_source {
	struct declarations declarations;
	bool uses_nvcc;      /* NVRTC cannot take it */
	bool is_relocatable; /* its kernels launch kernels */
	bool has_lambdas;    /* it may need --extended-lambda */
};

/* With no `addresses`, it only finds out which kernels there are. */
struct cuda_build {
	struct cuda_source *source; /* NULL for code that came compiled */
	const char **addresses;     /* for each entry, an expression such as "&gemm<128, 8>" */
	size_t n_addresses;
	const char *variables; /* from probe_variables(), or NULL */
	bool omits_members;    /* the probes take every struct as opaque */
	const char *ptx;
	struct span cubin;    /* empty if the PTX is yet to be assembled */
	const char **symbols; /* for each entry, its mangled name */
	const char **probes;  /* and its probe's; then the probe for the variables */
	bool needs_nvcc;      /* NVRTC failed on something that nvcc may take */
	bool blames_entries;  /* it failed, but the code itself may be fine */
	/* For an inspection. */
	struct notes notes;
	const struct declaration **declared; /* for each entry, by its note, or NULL */
	const char *report;                  /* the assembler's */
};

#define NVCC_MISSING "host code needs nvcc and its host compiler"
#define PRELUDE_NAME "gpud-prelude.cuh"

/* Such as "sm_90a": the suffix adds the instructions that only this architecture has. */
const char *build_architecture(struct compilation *compilation);
/* The header that comes before the user's code. */
const char *build_prelude(struct compilation *compilation, const struct cuda_build *build);
/* The expression for each of the build's `probes`, and NULL after the last. */
const char *build_probe(struct compilation *compilation, const struct cuda_build *build,
                        size_t index);

/* These replace the compilation's log. The first chooses between the other two. */
bool build_source(struct compilation *compilation, struct cuda_build *build);
bool nvcc_build(struct compilation *compilation, struct cuda_build *build);
bool nvrtc_build(struct compilation *compilation, struct cuda_build *build);
/* After a failure: if NVRTC cannot compile for the target at all, says that instead. */
void nvrtc_explain_target(struct compilation *compilation);
