/* Reads a shader's signature from its module. */
#include <stdio.h>
#include <stdlib.h>

#include "daemon/compiler/vulkan/image.h"
#include "daemon/compiler/vulkan/shader.h"
#include "daemon/compiler/vulkan/types.h"
#include "protocol/directives.h"

struct reflection {
	const struct shader *shader;
	const struct spirv_module *module; /* the one being read */
	const uint32_t *entry_point;
	bool has_other_entries;
	const struct access *accesses;
	const uint8_t *sampling;
	struct type_reader types;
	struct bytes parameters;
	struct bytes members;
	uint32_t push_constants; /* the id of their struct, or 0 */
	uint64_t shared_bytes;
	struct error *err;
};

static const char *entry_name(const uint32_t *entry_point)
{
	return (const char *)(entry_point + 3);
}

static bool find_entry_point(struct reflection *reflection, const char *entry)
{
	const uint32_t *last = NULL;
	size_t n_entries = 0;
	struct bytes names = {0};

	SPIRV_FOREACH (reflection->module->preamble, instruction) {
		if (spirv_op(instruction) != SpvOpEntryPoint)
			continue;
		bool computes = instruction[1] == SpvExecutionModelGLCompute;
		if (computes && !strcmp(entry_name(instruction), entry))
			reflection->entry_point = instruction;
		if (computes)
			bytes_printf(&names, "%s%s", names.size ? ", " : "",
			             entry_name(instruction));
		last = computes ? instruction : NULL;
		n_entries++;
	}
	reflection->has_other_entries = n_entries > 1;
	/* A module with one entry point needs no `entry`. */
	if (n_entries == 1 && !strcmp(entry, "main"))
		reflection->entry_point = last;
	if (!reflection->entry_point)
		error_format(reflection->err, ERR_COMPILE,
		             "there is no compute shader \"%s\"; %s%s", entry,
		             names.size ? "set `entry` to one of: " : "the module has none",
		             bytes_string(&names));
	bytes_free(&names);
	return reflection->entry_point;
}

static bool evaluate_sides(const struct spirv_module *module, const uint32_t *ids,
                           uint32_t block[3])
{
	return module_evaluate(module, ids[0], &block[0]) &&
	       module_evaluate(module, ids[1], &block[1]) &&
	       module_evaluate(module, ids[2], &block[2]);
}

static bool find_block(const struct reflection *reflection, uint32_t block[3])
{
	const struct spirv_module *module = reflection->module;
	bool known = true;

	/* The built-in comes later in the module, and overrides the execution mode. */
	SPIRV_FOREACH (module->preamble, words) {
		SpvOp op = spirv_op(words);

		if (op == SpvOpExecutionMode && words[1] == reflection->entry_point[2] &&
		    words[2] == SpvExecutionModeLocalSize)
			memcpy(block, words + 3, 3 * sizeof(*block));
		else if (op == SpvOpExecutionModeId && words[1] == reflection->entry_point[2] &&
		         words[2] == SpvExecutionModeLocalSizeId)
			known = evaluate_sides(module, words + 3, block);
		else if (op == SpvOpDecorate && words[2] == SpvDecorationBuiltIn &&
		         words[3] == SpvBuiltInWorkgroupSize)
			known = spirv_length(module->definitions[words[1]]) == 6 &&
			        evaluate_sides(module, module->definitions[words[1]] + 3, block);
	}
	return (known && block[0] && block[1] && block[2]) ||
	       error_set(reflection->err, ERR_COMPILE,
	                 "the workgroup size must be at least 1 a side");
}

/* Declared variables count even if unused, so that `args` does not shift while a shader is being
 * edited. Only a module with several entry points, which lists what each one uses, is narrowed. */
static bool belongs_to_entry(const struct reflection *reflection, uint32_t variable)
{
	const uint32_t *entry_point = reflection->entry_point;

	if (!reflection->has_other_entries || spirv_version(reflection->module->binary) < 0x10400)
		return true;
	for (size_t i = 4 + strlen(entry_name(entry_point)) / 4; i < spirv_length(entry_point); i++)
		if (entry_point[i] == variable)
			return true;
	return false;
}

static size_t count_members(const struct spirv_module *module, uint32_t struct_id)
{
	return spirv_length(module->definitions[struct_id]) - 2;
}

/* Describes one member of a block or, with WHOLE, all of it. */
static struct parameter describe(struct reflection *reflection, enum parameter_kind kind,
                                 uint32_t block, uint32_t member, const char *name)
{
	const struct spirv_module *module = reflection->module;
	struct parameter parameter = {kind, .type = types_add(&reflection->types, block, member)};
	uint32_t type = member == WHOLE ? block : module->definitions[block][2 + member];
	struct bytes type_name = {0};

	type_print(module, type, &type_name);
	members_add(module, type, &reflection->members, &parameter);
	snprintf(parameter.type_name, sizeof(parameter.type_name), "%s", type_name.data);
	snprintf(parameter.name, sizeof(parameter.name), "%s",
	         *name || member == WHOLE ? name : module_name(module, block, member));
	bytes_free(&type_name);
	return parameter;
}

static bool is_read_only(const struct spirv_module *module, uint32_t variable, uint32_t block)
{
	bool members_are = true;

	for (uint32_t i = 0; i < count_members(module, block); i++)
		members_are &=
		        module_decoration(module, block, i, SpvDecorationNonWritable) != NULL;
	return members_are || module_decoration(module, variable, WHOLE, SpvDecorationNonWritable);
}

static struct parameter *parameters_of(const struct reflection *reflection, size_t *count)
{
	*count = reflection->parameters.size / sizeof(struct parameter);
	return (struct parameter *)reflection->parameters.data;
}

static uint32_t bytes_needed(const struct type_table *table, const struct parameter *view)
{
	const struct type *type = type_table_at(table, view->type);

	return view->is_used ? MIN((uint64_t)type->offset + type->size, UINT32_MAX) : 0;
}

/* Several views of one buffer are one parameter, which takes the dtypes of them all. */
static void merge_views(struct type_table *table, struct parameter *known,
                        const struct parameter *view)
{
	struct type both = {
	        TYPE_OPAQUE,
	        .size = MAX(bytes_needed(table, known), bytes_needed(table, view)),
	        .align = 1,
	        .dtypes = type_table_at(table, known->type)->dtypes |
	                  type_table_at(table, view->type)->dtypes,
	};

	type_table_set(table, known->type, both);
	known->read_only &= view->read_only;
	known->is_measured |= view->is_measured;
	known->is_used |= view->is_used;
	known->sampling |= view->sampling;
}

/* An image and a sampler may share a binding, and are then given as one. */
static bool combine(struct parameter *known, const struct parameter *other)
{
	uint32_t sampling = known->sampling | other->sampling;
	uint32_t is_used = known->is_used | other->is_used;

	if ((BIT(known->kind) | BIT(other->kind)) !=
	            (BIT(PARAMETER_SAMPLED_IMAGE) | BIT(PARAMETER_SAMPLER)) ||
	    known->count != other->count)
		return false;
	if (known->kind == PARAMETER_SAMPLER)
		*known = *other;
	known->kind = PARAMETER_COMBINED_IMAGE;
	known->sampling = sampling;
	known->is_used = is_used;
	return true;
}

static struct parameter *find_descriptor(const struct reflection *reflection, uint32_t set,
                                         uint32_t binding)
{
	size_t count;
	struct parameter *known = parameters_of(reflection, &count);

	for (size_t i = 0; i < count; i++)
		if (known[i].kind != PARAMETER_VALUE && known[i].set == set &&
		    known[i].binding == binding)
			return &known[i];
	return NULL;
}

static bool add_descriptor(struct reflection *reflection, uint32_t variable,
                           struct parameter parameter)
{
	const struct spirv_module *module = reflection->module;

	parameter.set =
	        module_decoration_value(module, variable, WHOLE, SpvDecorationDescriptorSet);
	parameter.binding = module_decoration_value(module, variable, WHOLE, SpvDecorationBinding);

	struct parameter *known = find_descriptor(reflection, parameter.set, parameter.binding);
	if (!known)
		bytes_append(&reflection->parameters, &parameter, sizeof(parameter));
	if (!known || module == reflection->shader->declarations || combine(known, &parameter))
		return true;
	merge_views(&reflection->types.table, known, &parameter);
	return (known->kind == parameter.kind && known->count == parameter.count &&
	        !memcmp(&known->image, &parameter.image, sizeof(parameter.image))) ||
	       error_set(reflection->err, ERR_COMPILE,
	                 "two kinds of resource share set %u, binding %u%s", parameter.set,
	                 parameter.binding,
	                 module->is_hlsl ? "; give each its own [[vk::binding]]" : "");
}

/* Whether the shader calls length() on the variable, or on one that we cannot tell from it. */
static bool is_measured(const struct spirv_module *module, uint32_t variable)
{
	SPIRV_FOREACH (module->binary, instruction)
		if (spirv_op(instruction) == SpvOpArrayLength &&
		    (instruction[3] == variable || !module->definitions[instruction[3]]))
			return true;
	return false;
}

/* SPIR-V has no type for one, so it looks like an array of uint. DXC keeps the type's name. */
static bool is_byte_buffer(const struct reflection *reflection, uint32_t block, const char *name)
{
	return reflection->module->is_hlsl &&
	       (strstr(module_name(reflection->module, block, WHOLE), "ByteAddressBuffer") ||
	        words_include(reflection->shader->byte_buffers ?: "", name));
}

static struct parameter describe_block(struct reflection *reflection, uint32_t variable,
                                       SpvStorageClass storage, uint32_t block, const char *name)
{
	const struct spirv_module *module = reflection->module;
	bool is_uniform = storage == SpvStorageClassUniform &&
	                  !module_decoration(module, block, WHOLE, SpvDecorationBufferBlock);
	struct parameter parameter = describe(
	        reflection, is_uniform ? PARAMETER_UNIFORM_BUFFER : PARAMETER_STORAGE_BUFFER, block,
	        !is_uniform && count_members(module, block) == 1 ? 0 : WHOLE, name);

	parameter.read_only = is_uniform || is_read_only(module, variable, block);
	parameter.is_measured = is_measured(module, variable);
	if (!is_uniform && is_byte_buffer(reflection, block, name)) {
		parameter.type = type_table_reserve(&reflection->types.table, 1);
		snprintf(parameter.type_name, sizeof(parameter.type_name), "%sByteAddressBuffer",
		         parameter.read_only ? "" : "RW");
	}
	return parameter;
}

/* If gpud cannot bind it, returns what it is. */
static const char *describe_image(struct reflection *reflection, uint32_t variable,
                                  const uint32_t *type, struct parameter *parameter)
{
	const struct spirv_module *module = reflection->module;
	struct bytes type_name = {0};
	const char *unsupported = image_describe(module, type, parameter, &type_name);

	parameter->type = type_table_reserve(&reflection->types.table, 1);
	parameter->sampling = reflection->sampling[variable];
	parameter->read_only = !parameter_is_surface(parameter) ||
	                       module_decoration(module, variable, WHOLE, SpvDecorationNonWritable);
	snprintf(parameter->name, sizeof(parameter->name), "%s",
	         module_name(module, variable, WHOLE));
	snprintf(parameter->type_name, sizeof(parameter->type_name), "%s",
	         bytes_string(&type_name));
	bytes_free(&type_name);
	return parameter->sampling & SAMPLING_COMPARES ? "sampled with a comparison of depths"
	                                               : unsupported;
}

static bool add_resource(struct reflection *reflection, uint32_t variable, SpvStorageClass storage,
                         uint32_t type_id)
{
	const struct spirv_module *module = reflection->module;
	const char *name = module_name(module, variable, WHOLE);
	const uint32_t *type = module->definitions[type_id];
	struct parameter parameter = {0};
	const char *unsupported = NULL;
	uint32_t count = 0;

	if (spirv_op(type) == SpvOpTypeArray && module_evaluate(module, type[3], &count) && count)
		type = module->definitions[type[2]];
	if (spirv_op(type) == SpvOpTypeArray || spirv_op(type) == SpvOpTypeRuntimeArray)
		unsupported = "an array of descriptors without one fixed length";
	else if (spirv_op(type) == SpvOpTypeStruct)
		parameter = describe_block(reflection, variable, storage, type[1], name);
	else
		unsupported = describe_image(reflection, variable, type, &parameter);
	if (unsupported)
		return error_set(reflection->err, ERR_UNSUPPORTED,
		                 "\"%s\" is %s, which gpud does not bind", name, unsupported);
	parameter.count = count;
	parameter.is_used = reflection->accesses[variable].is_used;
	return add_descriptor(reflection, variable, parameter);
}

static bool add_variable(struct reflection *reflection, const uint32_t *instruction)
{
	const struct spirv_module *module = reflection->module;
	uint32_t type = module->definitions[instruction[1]][3];
	uint32_t variable = instruction[2];

	switch (instruction[3]) {
	case SpvStorageClassWorkgroup:
		/* Blocks with an explicit layout all start at the same address. */
		if (module_decoration(module, type, WHOLE, SpvDecorationBlock))
			reflection->shared_bytes =
			        MAX(reflection->shared_bytes, module_packed_size(module, type));
		else
			reflection->shared_bytes += module_packed_size(module, type);
		return true;
	case SpvStorageClassPushConstant:
		if (reflection->push_constants && reflection->push_constants != type)
			return error_set(reflection->err, ERR_UNSUPPORTED,
			                 "the module has several blocks of push constants");
		reflection->push_constants = type;
		return true;
	case SpvStorageClassStorageBuffer:
	case SpvStorageClassUniform:
	case SpvStorageClassUniformConstant:
		return add_resource(reflection, variable, instruction[3], type);
	default:
		return true;
	}
}

/* Descriptors go by set and binding, and then come the push constants. */
static int in_order_of_args(const void *a, const void *b)
{
	const struct parameter *first = a;
	const struct parameter *second = b;

	if ((first->kind == PARAMETER_VALUE) != (second->kind == PARAMETER_VALUE))
		return first->kind == PARAMETER_VALUE ? 1 : -1;
	if (first->kind == PARAMETER_VALUE) /* types are numbered as they are met */
		return (first->type > second->type) - (first->type < second->type);
	if (first->set != second->set)
		return first->set < second->set ? -1 : 1;
	return (first->binding > second->binding) - (first->binding < second->binding);
}

static bool is_const_reference(const struct spirv_module *module, uint32_t type)
{
	const uint32_t *pointer = module->definitions[type];

	return spirv_op(pointer) == SpvOpTypePointer &&
	       spirv_op(module->definitions[pointer[3]]) == SpvOpTypeStruct &&
	       is_read_only(module, pointer[3], pointer[3]);
}

static void add_push_constants(struct reflection *reflection, struct signature *signature)
{
	uint32_t block = reflection->push_constants;

	/* Only here can a job pass a buffer to a buffer reference. */
	reflection->types.accesses = reflection->accesses;
	for (uint32_t i = 0; block && i < count_members(reflection->module, block); i++) {
		struct parameter parameter = describe(reflection, PARAMETER_VALUE, block, i, "");
		const struct type *type = type_table_at(&reflection->types.table, parameter.type);

		parameter.offset = type->offset;
		parameter.read_only = is_const_reference(
		        reflection->module, reflection->module->definitions[block][2 + i]);
		signature->value_bytes =
		        MAX(signature->value_bytes,
		            MIN(roundup((uint64_t)type->offset + type->size, 4), UINT32_MAX));
		bytes_append(&reflection->parameters, &parameter, sizeof(parameter));
	}
}

/* Adds what the module has, and the signature still lacks. */
static bool read_module(struct reflection *reflection, const struct spirv_module *module,
                        struct signature *signature)
{
	reflection->module = reflection->types.module = module;
	reflection->accesses = find_accesses(module);
	reflection->sampling = find_sampling(module);
	reflection->types.accesses = NULL;
	reflection->push_constants = 0;
	SPIRV_FOREACH (module->preamble, instruction)
		if (spirv_op(instruction) == SpvOpVariable &&
		    belongs_to_entry(reflection, instruction[2]) &&
		    !add_variable(reflection, instruction))
			return false;
	if (!signature->value_bytes)
		add_push_constants(reflection, signature);
	return !reflection->types.failed ||
	       error_set(reflection->err, ERR_UNSUPPORTED,
	                 "a block's type is too large, or an array's length cannot be worked out");
}

bool reflect(const struct shader *shader, struct signature *signature, struct error *err)
{
	struct reflection reflection = {shader, &shader->module, .err = err};
	struct arena *arena = shader->module.arena;
	bool ok = find_entry_point(&reflection, shader->entry) &&
	          find_block(&reflection, signature->block) &&
	          read_module(&reflection, &shader->module, signature);

	signature->name = signature->symbol = ok ? entry_name(reflection.entry_point) : "";
	signature->shared_bytes = MIN(reflection.shared_bytes, UINT32_MAX);
	ok = ok &&
	     (!shader->declarations || read_module(&reflection, shader->declarations, signature));

	struct parameter *parameters =
	        arena_copy(arena, reflection.parameters.data, reflection.parameters.size);
	signature->parameters = parameters;
	signature->n_parameters = reflection.parameters.size / sizeof(*parameters);
	qsort(parameters, signature->n_parameters, sizeof(*parameters), in_order_of_args);
	signature->members = arena_copy(arena, reflection.members.data, reflection.members.size);
	signature->n_members = reflection.members.size / sizeof(struct member);
	signature->types = type_table_take(&reflection.types.table, arena, &signature->n_types);
	bytes_free(&reflection.parameters);
	bytes_free(&reflection.members);
	return ok;
}
