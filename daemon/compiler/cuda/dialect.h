/* The directives on which NVRTC's preprocessor and nvcc's differ. */
#pragma once

#include "daemon/compiler/compilation.h"

/* NVRTC ignores `#pragma pop_macro`, and its #include_next comes back to the kernel's own header.
 * Such a line becomes an #error, so that the code goes to nvcc if the line is reached. */
void dialect_edit_for_nvrtc(struct compilation *compilation);

/* Brings those lines back, and has macros expanded in `#pragma unroll N`, as NVRTC does. The code
 * then needs DIALECT_MACROS before it. */
void dialect_edit_for_nvcc(struct compilation *compilation);

#define DIALECT_MACROS                                               \
	"#define GPUD_UNROLL(...) GPUD_PRAGMA(unroll __VA_ARGS__)\n" \
	"#define GPUD_PRAGMA(...) _Pragma(#__VA_ARGS__)\n"
