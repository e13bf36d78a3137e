/* Walks the instructions of a SPIR-V module that has passed validation. */
#pragma once

#include <spirv/unified1/spirv.h>

#include "protocol/base.h"

enum { SPIRV_VERSION_WORD = 1, SPIRV_BOUND_WORD = 3, SPIRV_HEADER_WORDS = 5 };

static inline SpvOp spirv_op(const uint32_t *instruction)
{
	return *instruction & SpvOpCodeMask;
}

/* In words, the first one included. */
static inline uint32_t spirv_length(const uint32_t *instruction)
{
	return *instruction >> SpvWordCountShift;
}

static inline const uint32_t *spirv_first(struct span module)
{
	return (const uint32_t *)module.data + SPIRV_HEADER_WORDS;
}

static inline const uint32_t *spirv_end(struct span module)
{
	return (const uint32_t *)module.data + module.size / sizeof(uint32_t);
}

#define SPIRV_FOREACH(module, instruction)                        \
	for (const uint32_t *(instruction) = spirv_first(module); \
	     (instruction) < spirv_end(module); (instruction) += spirv_length(instruction))
