#include "daemon/prepare/arguments.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/prepare/fit.h"
#include "daemon/prepare/images.h"

enum { MAX_UNIFORM_BYTES = 65536 };

static struct plan_binding *last_binding(const struct argument_binder *binder)
{
	return (struct plan_binding *)(binder->bindings->data + binder->bindings->size) - 1;
}

/* Unlike a pointer, a descriptor cannot be tested for null: the shader would just read zeros. */
static bool bind_block(const struct argument_binder *binder, const struct argument *argument,
                       const struct type *type)
{
	bool is_used = binder->signature->parameters[binder->parameter].is_used;
	bool is_empty =
	        argument->kind == ARGUMENT_BUFFER && !binder->job->buffers[argument->buffer].size;

	if (argument->kind == ARGUMENT_NULL && is_used && !null_fits(type, binder->err))
		return false;
	return bind_buffer_argument(binder, argument, is_empty && !is_used ? NULL : type, 0);
}

/* A block of one member also takes what that member does. */
static bool bind_uniform(const struct argument_binder *binder, const struct argument *argument,
                         const struct type *block)
{
	bool is_single = block->kind == TYPE_STRUCT && block->count == 1;
	const struct type *member = is_single ? &binder->signature->types[block->inner] : block;
	struct argument_binder inside;

	if (argument->kind == ARGUMENT_BUFFER || argument->kind == ARGUMENT_NULL)
		return bind_block(binder, argument, member);
	if (block->size > MAX_UNIFORM_BYTES || block->kind != TYPE_STRUCT)
		return error_set(
		        binder->err, ERR_LIMIT,
		        "this block is too large or ambiguous to pass by value; pass a buffer");

	bool is_whole = !is_single || argument->kind == ARGUMENT_STRUCT;
	size_t n_bindings = binder->bindings->size;
	if (!begin_block(binder, roundup(block->size, MAX_VECTOR_ALIGNMENT), &inside) ||
	    !store_value(&inside, argument, is_whole ? block : member,
	                 is_whole ? 0 : member->offset))
		return false;
	if (binder->bindings->size != n_bindings)
		return error_set(binder->err, ERR_UNSUPPORTED,
		                 "buffer references go in push constants, not in uniform blocks");

	struct plan_binding binding = {binder->parameter, .buffer = inside.block};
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
		return bind_block(binder, argument, type);
	return bind_image(binder, argument, parameter);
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
	const struct kernel_spec *kernel = &binder->job->kernels[step->launch.kernel];
	signature_print(&text, kernel->lacks_entry ? binder->signature->name : kernel->entry,
	                binder->signature);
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
