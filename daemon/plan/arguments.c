#include "daemon/plan/arguments.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/plan/fit.h"

enum { POINTER_SIZE = 8, MAX_VECTOR_ALIGNMENT = 16, MAX_UNIFORM_BYTES = 65536 };

#define MAX_JOB_VALUE_BYTES (64 * MIB)

static const char *const argument_kinds[] = {
        [ARGUMENT_NULL] = "null",   [ARGUMENT_BUFFER] = "a buffer", [ARGUMENT_NUMBER] = "a number",
        [ARGUMENT_LIST] = "a list", [ARGUMENT_STRUCT] = "a struct",
};

bool count_value_bytes(uint64_t *job_value_bytes, uint64_t more, struct error *err)
{
	*job_value_bytes += more;
	return *job_value_bytes <= MAX_JOB_VALUE_BYTES ||
	       error_set(err, ERR_LIMIT,
	                 "the job passes over %" PRIu64 " MiB of arguments by value; use buffers",
	                 MAX_JOB_VALUE_BYTES / MIB);
}

static bool wrong_kind(const struct argument_binder *binder, const char *wanted,
                       const struct argument *argument)
{
	return error_set(binder->err, ERR_INVALID, "it takes %s, not %s", wanted,
	                 argument_kinds[argument->kind]);
}

/* A signature comes from a child, so its offsets are not taken on trust. */
static bool check_room(const struct argument_binder *binder, uint64_t at, uint64_t size)
{
	return at + size <= binder->value_bytes ||
	       error_set(binder->err, ERR_INTERNAL, "the kernel's signature is inconsistent");
}

static bool store_number(const struct argument_binder *binder, const struct argument *argument,
                         enum dtype dtype, uint64_t at)
{
	if (argument->kind != ARGUMENT_NUMBER)
		return wrong_kind(binder, "a number", argument);
	if (argument->typed && argument->dtype != dtype)
		return error_set(binder->err, ERR_INVALID, "it takes %s, not %s",
		                 dtype_names[dtype], dtype_names[argument->dtype]);
	return check_room(binder, at, dtype_size(dtype)) &&
	       number_store(&argument->number, dtype, binder->values + at, binder->err);
}

static bool locate_in_buffer(const struct argument_binder *binder, const struct argument *argument,
                             const struct type *target, uint64_t *offset)
{
	const struct buffer_spec *buffer = &binder->job->buffers[argument->buffer];
	uint64_t count = buffer->size / dtype_size(buffer->dtype);

	if (argument->offset > count)
		return error_set(binder->err, ERR_INVALID,
		                 "the offset %" PRIu64
		                 " is past the end of \"%s\", which has %" PRIu64 " elements",
		                 argument->offset, buffer->name, count);
	*offset = argument->offset * dtype_size(buffer->dtype);
	if (binder->signature->parameters[binder->parameter].kind != PARAMETER_VALUE &&
	    *offset % binder->device->offset_alignment)
		return error_set(
		        binder->err, ERR_LIMIT,
		        "this device takes offsets that are multiples of %u bytes, not %" PRIu64,
		        binder->device->offset_alignment, *offset);
	return !target ||
	       buffer_fits(buffer, *offset, binder->signature->types, target, binder->err);
}

/* With no `target`, any buffer fits. */
static bool bind_buffer(const struct argument_binder *binder, const struct argument *argument,
                        const struct type *target, uint64_t address)
{
	struct plan_binding binding = {
	        .parameter = binder->parameter,
	        .buffer = NO_BUFFER,
	        .is_written = !binder->signature->parameters[binder->parameter].read_only,
	        .address = address,
	};

	if (argument->kind == ARGUMENT_BUFFER) {
		binding.buffer = argument->buffer;
		if (!locate_in_buffer(binder, argument, target, &binding.offset))
			return false;
	} else if (argument->kind != ARGUMENT_NULL) {
		return wrong_kind(binder, "a buffer's name", argument);
	}
	bytes_append(binder->bindings, &binding, sizeof(binding));
	return true;
}

struct extent {
	uint64_t size;
	uint64_t align;
};

/* What CUDA C makes of an argument that carries its own types. A typed list is a vector. */
static struct extent natural_extent(const struct argument *argument)
{
	struct extent whole = {0, 1};

	if (argument->kind == ARGUMENT_NUMBER)
		return (struct extent){dtype_size(argument->dtype), dtype_size(argument->dtype)};
	if (argument->kind == ARGUMENT_BUFFER || argument->kind == ARGUMENT_NULL)
		return (struct extent){POINTER_SIZE, POINTER_SIZE};
	for (size_t i = 0; i < argument->n_items; i++) {
		struct extent item = natural_extent(&argument->items[i]);

		whole.size = roundup(whole.size, item.align) + item.size;
		whole.align = MAX(whole.align, item.align);
	}
	if (argument->typed && (argument->n_items == 2 || argument->n_items == 4) &&
	    argument->items[0].kind == ARGUMENT_NUMBER)
		whole.align = MIN(whole.size, MAX_VECTOR_ALIGNMENT);
	whole.size = roundup(whole.size, whole.align);
	return whole;
}

static bool store_natural(const struct argument_binder *binder, const struct argument *argument,
                          uint64_t at)
{
	uint64_t offset = 0;

	if (argument->kind == ARGUMENT_NUMBER)
		return store_number(binder, argument, argument->dtype, at);
	if (argument->kind == ARGUMENT_BUFFER || argument->kind == ARGUMENT_NULL)
		return check_room(binder, at, POINTER_SIZE) &&
		       bind_buffer(binder, argument, NULL, at);
	for (size_t i = 0; i < argument->n_items; i++) {
		struct extent item = natural_extent(&argument->items[i]);

		offset = roundup(offset, item.align);
		if (!store_natural(binder, &argument->items[i], at + offset))
			return false;
		offset += item.size;
	}
	return true;
}

static bool carries_types(const struct argument *argument)
{
	if (argument->kind == ARGUMENT_LIST || argument->kind == ARGUMENT_STRUCT)
		for (size_t i = 0; i < argument->n_items; i++)
			if (!carries_types(&argument->items[i]))
				return false;
	return argument->kind != ARGUMENT_NUMBER || argument->typed;
}

static bool store_opaque(const struct argument_binder *binder, const struct argument *argument,
                         const struct type *type, uint64_t at)
{
	if (!carries_types(argument))
		return error_set(
		        binder->err, ERR_INVALID,
		        "only its size is known, so give each number its type, as in "
		        "{\"int32\": 7} or {\"struct\": [{\"int32\": 7}, {\"float32\": 2.5}]}");

	/* An empty struct takes a byte, and alignas() adds padding at the end. */
	uint64_t size = natural_extent(argument).size;
	bool is_struct = argument->kind == ARGUMENT_STRUCT;
	if ((is_struct ? roundup(MAX(size, 1), type->align) : size) != type->size)
		return error_set(binder->err, ERR_INVALID,
		                 "it takes %u bytes, but the argument makes %" PRIu64, type->size,
		                 size);
	return store_natural(binder, argument, at);
}

static bool store_value(const struct argument_binder *binder, const struct argument *argument,
                        const struct type *type, uint64_t at);

static bool store_array(const struct argument_binder *binder, const struct argument *argument,
                        const struct type *type, uint64_t at)
{
	const struct type *element = &binder->signature->types[type->inner];

	if (argument->kind != ARGUMENT_LIST)
		return wrong_kind(binder, "a list", argument);

	/* A matrix may also come flat, column after column. */
	bool is_flat = element->kind == TYPE_ARRAY && element->count && argument->n_items &&
	               argument->items[0].kind == ARGUMENT_NUMBER;
	uint64_t share = is_flat ? element->count : 1;
	if (argument->n_items != type->count * share)
		return error_set(binder->err, ERR_INVALID,
		                 "it takes a list of %" PRIu64 ", not %zu", type->count * share,
		                 argument->n_items);
	for (uint64_t i = 0; i < type->count; i++) {
		struct argument *first = &argument->items[i * share];
		struct argument column = {.kind = ARGUMENT_LIST, .items = first, .n_items = share};

		if (!store_value(binder, is_flat ? &column : first, element, at + i * type->stride))
			return false;
	}
	return true;
}

static bool store_struct(const struct argument_binder *binder, const struct argument *argument,
                         const struct type *type, uint64_t at)
{
	if (argument->kind != ARGUMENT_STRUCT && argument->kind != ARGUMENT_LIST)
		return wrong_kind(binder, "{\"struct\": [...]}", argument);
	if (argument->n_items != type->count)
		return error_set(binder->err, ERR_INVALID, "the struct has %u members, not %zu",
		                 type->count, argument->n_items);
	for (uint32_t i = 0; i < type->count; i++) {
		const struct type *member = &binder->signature->types[type->inner + i];

		if (!store_value(binder, &argument->items[i], member, at + member->offset))
			return error_prefix(binder->err, "member %u: ", i + 1);
	}
	return true;
}

static bool store_value(const struct argument_binder *binder, const struct argument *argument,
                        const struct type *type, uint64_t at)
{
	switch (type->kind) {
	case TYPE_SCALAR:
		return store_number(binder, argument, type->dtype, at);
	case TYPE_ARRAY:
		return store_array(binder, argument, type, at);
	case TYPE_STRUCT:
		return store_struct(binder, argument, type, at);
	case TYPE_POINTER:
		return check_room(binder, at, POINTER_SIZE) &&
		       bind_buffer(binder, argument, &binder->signature->types[type->inner], at);
	default:
		return store_opaque(binder, argument, type, at);
	}
}

static struct plan_binding *last_binding(const struct argument_binder *binder)
{
	return (struct plan_binding *)(binder->bindings->data + binder->bindings->size) - 1;
}

/* A block of one member also takes what that member does. */
static bool bind_uniform(const struct argument_binder *binder, const struct argument *argument,
                         const struct type *block)
{
	bool is_single = block->kind == TYPE_STRUCT && block->count == 1;
	const struct type *member = is_single ? &binder->signature->types[block->inner] : block;
	struct argument_binder inside = *binder;

	if (argument->kind == ARGUMENT_BUFFER || argument->kind == ARGUMENT_NULL)
		return bind_buffer(binder, argument, member, 0);
	if (block->size > MAX_UNIFORM_BYTES || block->kind != TYPE_STRUCT)
		return error_set(
		        binder->err, ERR_LIMIT,
		        "this block is too large or ambiguous to pass by value; pass a buffer");

	bool is_whole = !is_single || argument->kind == ARGUMENT_STRUCT;
	size_t n_bindings = binder->bindings->size;
	inside.value_bytes = roundup(block->size, MAX_VECTOR_ALIGNMENT);
	if (!count_value_bytes(binder->job_value_bytes, inside.value_bytes, binder->err))
		return false;
	inside.values = arena_allocate(binder->arena, inside.value_bytes);
	if (!store_value(&inside, argument, is_whole ? block : member,
	                 is_whole ? 0 : member->offset))
		return false;
	if (binder->bindings->size != n_bindings)
		return error_set(binder->err, ERR_UNSUPPORTED,
		                 "buffer references go in push constants, not in uniform blocks");

	struct plan_binding binding = {binder->parameter,
	                               .buffer = binder->job->n_buffers +
	                                         binder->blocks->size / sizeof(struct span)};
	bytes_append(binder->blocks, &(struct span){inside.values, inside.value_bytes},
	             sizeof(struct span));
	bytes_append(binder->bindings, &binding, sizeof(binding));
	return true;
}

static bool bind_descriptor(const struct argument_binder *binder, const struct argument *argument,
                            const struct parameter *parameter)
{
	const struct type *type = &binder->signature->types[parameter->type];

	if (parameter->kind == PARAMETER_UNIFORM_BUFFER)
		return bind_uniform(binder, argument, type);
	if (parameter->kind == PARAMETER_STORAGE_BUFFER)
		return bind_buffer(binder, argument, type, 0);
	if (argument->kind != ARGUMENT_BUFFER || argument->offset)
		return error_set(binder->err, ERR_INVALID,
		                 "an image takes the name of a whole buffer");
	return bind_buffer(binder, argument, NULL, 0) &&
	       image_fits(&binder->job->buffers[argument->buffer], &parameter->image,
	                  last_binding(binder), binder->err);
}

static bool bind_parameter(const struct argument_binder *binder, const struct argument *argument)
{
	const struct parameter *parameter = &binder->signature->parameters[binder->parameter];

	if (parameter->kind == PARAMETER_VALUE)
		return store_value(binder, argument, &binder->signature->types[parameter->type],
		                   parameter->offset);
	if (!parameter->count)
		return bind_descriptor(binder, argument, parameter);
	if (argument->kind != ARGUMENT_LIST || argument->n_items != parameter->count)
		return error_set(binder->err, ERR_INVALID,
		                 "it is an array of descriptors, and takes a list of %u",
		                 parameter->count);
	for (uint32_t i = 0; i < parameter->count; i++) {
		if (!bind_descriptor(binder, &argument->items[i], parameter))
			return error_prefix(binder->err, "element %u: ", i);
		last_binding(binder)->element = i;
	}
	return true;
}

/* Ends the error's message with the signature. */
static bool explain(const struct argument_binder *binder, const struct step_spec *step,
                    const char *path)
{
	struct bytes text = {0};

	bytes_printf(&text, "%s; the signature is ", binder->err->message);
	signature_print(&text, binder->job->kernels[step->launch.kernel].entry, binder->signature);
	error_format(binder->err, binder->err->kind, "%s", text.data);
	bytes_free(&text);
	job_locate_step(binder->job, step->number, path, binder->err);
	return false;
}

static bool blame_parameter(const struct argument_binder *binder, const struct step_spec *step)
{
	struct bytes declaration = {0};
	char path[32];

	parameter_print(&declaration, &binder->signature->parameters[binder->parameter]);
	error_format_prefix(binder->err, "parameter %zu (%s): ", binder->parameter + 1,
	                    declaration.data);
	bytes_free(&declaration);
	snprintf(path, sizeof(path), ".args[%zu]", binder->parameter);
	return explain(binder, step, path);
}

bool bind_arguments(struct argument_binder *binder, const struct step_spec *step)
{
	const struct launch_spec *launch = &step->launch;
	size_t count = binder->signature->n_parameters;

	if (launch->n_args != count) {
		error_format(binder->err, ERR_INVALID, "the kernel takes %zu argument%s, not %zu",
		             count, count == 1 ? "" : "s", launch->n_args);
		return explain(binder, step, ".args");
	}
	for (binder->parameter = 0; binder->parameter < count; binder->parameter++)
		if (!bind_parameter(binder, &launch->args[binder->parameter]))
			return blame_parameter(binder, step);
	return true;
}
