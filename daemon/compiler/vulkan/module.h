/* Looks things up in a valid SPIR-V module: types, constants, decorations and names. */
#pragma once

#include "base/arena.h"
#include "daemon/ipc/spirv.h"

/* For an id's own decoration or name, and not one of its members'. */
#define WHOLE UINT32_MAX

struct spirv_module {
	struct span binary;
	struct span preamble; /* the binary up to its first function */
	struct arena *arena;
	const uint32_t **definitions; /* by id, of what the preamble defines */
	bool is_hlsl;                 /* its source was, or was Slang */
};

void module_index(struct spirv_module *module, struct span binary, struct arena *arena);
/* Whether the instruction's first operands are the type and the id of a result. */
bool has_typed_result(const uint32_t *instruction);
/* Those instructions of the whole module, by id. For free(). */
const uint32_t **module_find_results(const struct spirv_module *module);

/* The decoration's operands, or NULL if it is absent. */
const uint32_t *module_decoration(const struct spirv_module *module, uint32_t id, uint32_t member,
                                  SpvDecoration decoration);
/* Its first operand, or 0. */
uint32_t module_decoration_value(const struct spirv_module *module, uint32_t id, uint32_t member,
                                 SpvDecoration decoration);
/* Empty if the module was stripped. */
const char *module_name(const struct spirv_module *module, uint32_t id, uint32_t member);
/* A variable's own name. One that has none, such as a cbuffer, goes by its block's. */
const char *module_variable_name(const struct spirv_module *module, uint32_t variable);

/* Evaluates an integer or bool constant, such as an array's length. False if it is too involved. */
bool module_evaluate(const struct spirv_module *module, uint32_t id, uint32_t *value);
/* A lower bound for the size of a type without an explicit layout, as in shared memory. */
uint64_t module_packed_size(const struct spirv_module *module, uint32_t id);
