/* Precompiled headers, which take a recompile with CUB or CuTe from seconds to a fifth of one.
 * NVRTC saves its state after the #include lines that open the code, and starts from there next
 * time. The file works only in the process that made it, which serves one user.
 *
 * NVRTC does not notice that a header has changed. So each file is named by a hash of all that can
 * have gone into it: the opening lines, the prelude, the options and the headers. A header that
 * only later lines seem to need is left out, so that it can be edited, and gets an #error in case
 * it is read earlier after all. */
#pragma once

#include "daemon/compiler/compilation.h"

/* All that NVRTC is given. */
struct nvrtc_input {
	const char *code;
	const struct header *headers; /* the prelude, the kernel's own, and the stand-ins */
	size_t n_headers;
	struct bytes options; /* of const char * */
};

/* How much memory NVRTC may set aside for what it saves; 0 if too little can be spared. */
size_t pch_heap_bytes(void);

/* Changes the input so that it makes or uses a precompiled header. Returns NULL, and changes
 * nothing, if that would not pay. Only if it would is NVRTC asked whether it can. */
struct pch *pch_begin(struct compilation *compilation, struct nvrtc_input *input,
                      bool (*can_precompile)(void));
/* Call once the compilation has NVRTC's log. Returns false if the precompiled header was in the
 * way, and the input as it was must be compiled instead. */
bool pch_end(struct compilation *compilation, struct pch *pch, bool has_compiled);
