/* Turns a module's types into a signature's. */
#pragma once

#include "daemon/compiler/type_table.h"
#include "daemon/compiler/vulkan/access.h"
#include "protocol/dtype.h"

struct type_reader {
	const struct spirv_module *module;
	const struct access *accesses; /* if NULL, what buffer references refer to stays opaque */
	struct type_table table;
	bool failed; /* a type was beyond us */
};

/* Adds the type of a struct's member or, with WHOLE, the type `id` itself. Returns its index. */
uint32_t types_add(struct type_reader *reader, uint32_t id, uint32_t member);

/* Of an OpTypeInt or an OpTypeFloat. */
enum dtype scalar_dtype(const uint32_t *type);
/* Describes a storage image. Returns what else an opaque type is, or NULL. */
const char *image_describe(const struct spirv_module *module, const uint32_t *type,
                           struct image_type *image);

/* As GLSL spells it, such as "vec3[]". */
void type_print(const struct spirv_module *module, uint32_t id, struct bytes *out);
