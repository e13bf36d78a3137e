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

/* As the shader's language spells it, such as "vec3[]". */
void type_print(const struct spirv_module *module, uint32_t id, struct bytes *out);
/* Appends a struct member for each that the type `id` holds, and makes them the parameter's. */
void members_add(const struct spirv_module *module, uint32_t id, struct bytes *members,
                 struct parameter *parameter);
