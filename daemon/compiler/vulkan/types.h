/* Turns a module's types into a signature's. */
#pragma once

#include "daemon/compiler/vulkan/module.h"
#include "daemon/ipc/program.h"
#include "protocol/dtype.h"

struct type_table {
	const struct spirv_module *module;
	struct bytes types; /* of struct type */
	bool failed;        /* a type was beyond us */
};

/* Adds the type of a struct's member, or with WHOLE of the struct. Returns its index. */
uint32_t types_add(struct type_table *table, uint32_t struct_id, uint32_t member);
/* Adds a type that any buffer fits. */
uint32_t types_add_opaque(struct type_table *table);
struct type *types_at(const struct type_table *table, uint32_t index);

/* Of an OpTypeInt or an OpTypeFloat. */
enum dtype scalar_dtype(const uint32_t *type);
/* Describes a storage image. Returns what else an opaque type is, or NULL. */
const char *image_describe(const struct spirv_module *module, const uint32_t *type,
                           struct image_type *image);

/* As GLSL spells it, such as "vec3[]". */
void type_print(const struct spirv_module *module, uint32_t id, struct bytes *out);
/* A lower bound for a type without an explicit layout, as in shared memory. */
uint64_t type_packed_size(const struct spirv_module *module, uint32_t id);
