/* From SPIR-V to a program with a signature. */
#pragma once

#include "daemon/compiler/compilation.h"
#include "daemon/compiler/vulkan/module.h"

/* Validates a copy of the binary, and makes that the compilation's program. */
bool adopt_spirv(struct compilation *compilation, const char *entry, struct span binary);

bool reflect(const struct spirv_module *module, const char *entry, struct signature *signature,
             struct error *err);
