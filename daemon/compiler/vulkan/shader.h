/* From a shader to a program with a signature:
 *
 *	source --translate--> SPIR-V --strip, validate--> module --specialize, reflect--> program
 *
 * Last, its calls of printf are rewritten. */
#pragma once

#include "daemon/compiler/compilation.h"
#include "daemon/compiler/vulkan/module.h"

#define PRINTF_INSTRUCTIONS "NonSemantic.DebugPrintf"

struct shader {
	struct spirv_module module;
	const char *entry;
	/* The rest is for HLSL, whose compiler drops what the code does not use. This module has
	 * all that the source declares, at the same bindings. */
	const struct spirv_module *declarations;
	const char *byte_buffers; /* the names of its ByteAddressBuffers, as in "a, b" */
};

/* These two run shaderc on the kernel's language, and append its messages to the log. */
const char *shader_preprocess(struct compilation *compilation);
bool shader_translate(struct compilation *compilation, const char *code, const char *entry,
                      struct span *binary);

/* Makes a module of a validated copy of the binary. */
bool shader_read(struct compilation *compilation, struct span binary, struct spirv_module *module);
/* Makes it the compilation's program. */
bool shader_finish(struct compilation *compilation, const struct shader *shader);

/* The steps of those two. */

/* False if the binary is no whole sequence of instructions. */
bool spirv_strip(struct span binary, struct bytes *out);
/* Writes the kernel's `constants` into the shader, as their new defaults, and lists all it has. */
bool specialize(const struct shader *shader, const struct kernel_spec *kernel,
                struct signature *signature, struct error *err);
/* Refuses constants that have grown an array into what follows it. */
bool check_overlap(const struct spirv_module *module, struct error *err);
bool reflect(const struct shader *shader, struct signature *signature, struct error *err);
/* If the module prints, gives the program a binary that does so as daemon/ipc/printed.h says. */
bool rewrite_printing(const struct spirv_module *module, struct program *program,
                      struct error *err);
