/* From SPIR-V to a program with a signature. */
#pragma once

#include "daemon/compiler/compilation.h"
#include "daemon/compiler/vulkan/module.h"

/* Validates a copy of the binary, and makes that the compilation's program. */
bool adopt_spirv(struct compilation *compilation, const char *entry, struct span binary);

/* Writes the kernel's `constants` into the module, as their new defaults. */
bool specialize(const struct spirv_module *module, const struct kernel_spec *kernel,
                struct error *err);
/* Refuses constants that have grown an array into what follows it. */
bool check_overlap(const struct spirv_module *module, struct error *err);

bool reflect(const struct spirv_module *module, const char *entry, struct signature *signature,
             struct error *err);
