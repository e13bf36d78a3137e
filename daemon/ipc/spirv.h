/* Walks the instructions of a SPIR-V module that has passed validation, and writes new ones. */
#pragma once

#include <spirv/unified1/spirv.h>

#include "base/bytes.h"
#include "daemon/ipc/spirv_recent.h"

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

static inline uint32_t spirv_version(struct span module)
{
	return ((const uint32_t *)module.data)[SPIRV_VERSION_WORD];
}

/* Every id is less than this. */
static inline uint32_t spirv_bound(struct span module)
{
	return ((const uint32_t *)module.data)[SPIRV_BOUND_WORD];
}

static inline bool spirv_asks_to_reconverge(const uint32_t *words)
{
	return spirv_op(words) == SpvOpExecutionMode && spirv_length(words) == 3 &&
	       words[2] == SPIRV_MODE_MAXIMALLY_RECONVERGES;
}

/* The OpEntryPoint of the compute shader of this name, or NULL. */
static inline const uint32_t *spirv_entry_point(struct span module, const char *name)
{
	SPIRV_FOREACH (module, words)
		if (spirv_op(words) == SpvOpEntryPoint && words[1] == SpvExecutionModelGLCompute &&
		    !strcmp((const char *)(words + 3), name))
			return words;
	return NULL;
}

/* `size` is in bytes, a multiple of 4. */
static inline void spirv_emit(struct bytes *out, SpvOp op, const void *operands, size_t size)
{
	uint32_t first = (uint32_t)(size / sizeof(uint32_t) + 1) << SpvWordCountShift | op;

	bytes_append(out, &first, sizeof(first));
	bytes_append(out, operands, size);
}

#define SPIRV_EMIT(out, op, ...) \
	spirv_emit(out, op, (const uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

static inline void spirv_copy(struct bytes *out, const uint32_t *words)
{
	bytes_append(out, words, spirv_length(words) * sizeof(*words));
}

/* The rest is for giving a module one more storage buffer. */

/* How the module must declare it, and the scope of its atomics. */
struct spirv_storage {
	SpvStorageClass class;
	SpvDecoration decoration;
	SpvScope scope;
};

static inline struct spirv_storage spirv_storage_of(struct span module)
{
	struct spirv_storage storage = {SpvStorageClassUniform, SpvDecorationBufferBlock,
	                                SpvScopeDevice};

	if (spirv_version(module) >= 0x10300) {
		storage.class = SpvStorageClassStorageBuffer;
		storage.decoration = SpvDecorationBlock;
	}
	SPIRV_FOREACH (module, words)
		if (spirv_op(words) == SpvOpMemoryModel && words[2] == SpvMemoryModelVulkan)
			storage.scope = SpvScopeQueueFamily;
	return storage;
}

/* New decorations go before the first instruction of which this is true. */
static inline bool spirv_follows_decorations(const uint32_t *words)
{
	SpvOp op = spirv_op(words);

	return (op >= SpvOpTypeVoid && op <= SpvOpTypeForwardPointer) || op == SpvOpLine;
}

/* From version 1.4 on, an entry point lists every variable that it uses. */
static inline void spirv_copy_entry_point(struct bytes *out, struct span module,
                                          const uint32_t *words, uint32_t new_variable)
{
	size_t start = out->size;

	spirv_copy(out, words);
	if (spirv_version(module) < 0x10400)
		return;
	bytes_append(out, &new_variable, sizeof(new_variable));
	*(uint32_t *)(out->data + start) += 1U << SpvWordCountShift;
}
