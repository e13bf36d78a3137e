/* Names the members of blocks and structs, for those who write a job. */
#include <stdio.h>

#include "daemon/compiler/vulkan/types.h"

enum { MAX_MEMBERS = 65536 };

static bool has_elements(const uint32_t *type)
{
	return type &&
	       (spirv_op(type) == SpvOpTypeArray || spirv_op(type) == SpvOpTypeRuntimeArray);
}

static struct member describe(const struct spirv_module *module, uint32_t struct_id, uint32_t index,
                              uint32_t depth)
{
	uint32_t id = module->definitions[struct_id][2 + index];
	struct bytes type_name = {0};
	struct member member = {depth, .offset = module_decoration_value(module, struct_id, index,
	                                                                 SpvDecorationOffset)};

	if (has_elements(module->definitions[id]))
		member.stride =
		        module_decoration_value(module, id, WHOLE, SpvDecorationArrayStride);
	type_print(module, id, &type_name);
	snprintf(member.name, sizeof(member.name), "%s", module_name(module, struct_id, index));
	snprintf(member.type_name, sizeof(member.type_name), "%s", type_name.data);
	bytes_free(&type_name);
	return member;
}

/* What a buffer reference refers to may refer to its own type, so only the first is followed. */
static void list(const struct spirv_module *module, uint32_t id, uint32_t depth,
                 bool follows_references, struct bytes *members)
{
	const uint32_t *type = module->definitions[id];

	if (!type)
		return;
	if (has_elements(type))
		list(module, type[2], depth, follows_references, members);
	if (spirv_op(type) == SpvOpTypePointer && follows_references)
		list(module, type[3], depth, false, members);
	if (spirv_op(type) != SpvOpTypeStruct || depth == MAX_MEMBER_DEPTH)
		return;
	for (uint32_t i = 0;
	     2 + i < spirv_length(type) && members->size < MAX_MEMBERS * sizeof(struct member);
	     i++) {
		struct member member = describe(module, id, i, depth);

		bytes_append(members, &member, sizeof(member));
		list(module, type[2 + i], depth + 1, follows_references, members);
	}
}

void members_add(const struct spirv_module *module, uint32_t id, struct bytes *members,
                 struct parameter *parameter)
{
	parameter->first_member = members->size / sizeof(struct member);
	list(module, id, 0, parameter->kind == PARAMETER_VALUE, members);
	parameter->n_members = members->size / sizeof(struct member) - parameter->first_member;
}
