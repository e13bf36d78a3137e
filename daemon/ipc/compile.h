/* What a compiler is asked to do. Its encoding also makes the compile cache's key,
 * so nothing that can change the result is left out of that. */
#pragma once

#include "base/arena.h"
#include "daemon/ipc/kernel.h"

struct compile_request {
	uint32_t target; /* as in struct device_info */
	/* The code and how to compile it. Its `name`, `entry` and `copies` are not sent. */
	struct kernel_spec kernel;
	/* Kernels of one CUDA source are compiled together, and so share its variables. */
	const char **entries;
	size_t n_entries;   /* 0 asks for all of CUDA's kernels */
	bool inspects;      /* the program is to have its PTX and its kernels' resources */
	bool disassembles;  /* and its SASS */
	const char *device; /* its name, for messages; may be NULL */
	/* The variables whose types are wanted, as a job names them. */
	const char **variables;
	size_t n_variables;
};

/* The exit status of a compiler that has run into its limit on memory. */
enum { COMPILER_OUT_OF_MEMORY = 12 };

/* Whether two kernels belong in one request. */
bool compile_together(const struct kernel_spec *a, const struct kernel_spec *b);
/* Adds the variables that the kernel's launches set or get. */
void compile_request_add_variables(struct compile_request *request,
                                   const struct kernel_spec *kernel, struct arena *arena);

/* Appends what tells the request from any other, in a time that is the same for any code. */
void compile_request_identify(struct bytes *out, const struct compile_request *request);
/* The same for an edit of the code as for the code itself, as long as its #include lines stay. */
uint64_t compile_request_affinity(const struct compile_request *request);
void compile_request_encode(struct bytes *out, const struct compile_request *request);
/* The request points into the message and the arena. */
bool compile_request_decode(struct span message, struct arena *arena,
                            struct compile_request *request);
