#include "daemon/prepare/bindings.h"

#include <inttypes.h>

#include "daemon/prepare/fit.h"
#include "daemon/prepare/tensor_map.h"
#include "daemon/prepare/textures.h"

enum { MAX_LAUNCH_IMAGES = 1024 };

#define MAX_JOB_VALUE_BYTES (64 * MIB)

static const char *const argument_kinds[] = {
        [ARGUMENT_NULL] = "null",         [ARGUMENT_BUFFER] = "a buffer",
        [ARGUMENT_NUMBER] = "a number",   [ARGUMENT_LIST] = "a list",
        [ARGUMENT_STRUCT] = "a struct",   [ARGUMENT_TEXTURE] = "a texture",
        [ARGUMENT_SURFACE] = "a surface", [ARGUMENT_TENSOR_MAP] = "a tensor map",
        [ARGUMENT_SAMPLER] = "a sampler",
};

bool wrong_kind(const struct argument_binder *binder, const char *wanted,
                const struct argument *argument)
{
	return error_set(binder->err, ERR_INVALID, "it takes %s, not %s", wanted,
	                 argument->is_complex ? "a complex number"
	                                      : argument_kinds[argument->kind]);
}

/* A signature comes from a child, so its offsets are not taken on trust. */
bool check_room(const struct argument_binder *binder, uint64_t at, uint64_t size)
{
	return at + size <= binder->value_bytes ||
	       error_set(binder->err, ERR_INTERNAL, "the kernel's signature is inconsistent");
}

bool count_value_bytes(uint64_t *job_value_bytes, uint64_t more, struct error *err)
{
	*job_value_bytes += more;
	return *job_value_bytes <= MAX_JOB_VALUE_BYTES ||
	       error_set(err, ERR_LIMIT,
	                 "the job passes over %" PRIu64 " MiB of arguments by value; use buffers",
	                 MAX_JOB_VALUE_BYTES / MIB);
}

bool begin_block(const struct argument_binder *binder, uint64_t size,
                 struct argument_binder *inside)
{
	if (!count_value_bytes(binder->job_value_bytes, size, binder->err))
		return false;
	*inside = *binder;
	inside->value_bytes = size;
	inside->values = arena_allocate(binder->arena, size);
	inside->values_at = 0;
	inside->block = binder->job->n_buffers + binder->blocks->size / sizeof(struct span);
	bytes_append(binder->blocks, &(struct span){inside->values, size}, sizeof(struct span));
	return true;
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

static bool is_in_table(const struct argument_binder *binder)
{
	return binder->block != NO_BUFFER && binder->job->api == API_CUDA;
}

static struct plan_binding new_binding(const struct argument_binder *binder, enum binding_kind kind,
                                       uint32_t buffer, uint64_t address)
{
	return (struct plan_binding){
	        .parameter = binder->parameter,
	        .buffer = buffer,
	        .is_written = kind != BINDING_TEXTURE,
	        .address = address,
	        .kind = kind,
	        .table = is_in_table(binder) ? binder->block : 0,
	};
}

static bool add_binding(const struct argument_binder *binder, const struct plan_binding *binding)
{
	bytes_append(binder->bindings, binding, sizeof(*binding));
	return true;
}

bool bind_buffer_argument(const struct argument_binder *binder, const struct argument *argument,
                          const struct type *target, uint64_t address)
{
	struct plan_binding binding = new_binding(binder, BINDING_MEMORY, NO_BUFFER, address);

	binding.is_written = !binder->signature->parameters[binder->parameter].read_only ||
	                     binder->is_past_const;
	if (argument->kind == ARGUMENT_NULL)
		return is_in_table(binder) || add_binding(binder, &binding);
	if (argument->kind != ARGUMENT_BUFFER)
		return wrong_kind(binder, "a buffer's name", argument);
	binding.buffer = argument->buffer;
	return locate_in_buffer(binder, argument, target, &binding.offset) &&
	       add_binding(binder, &binding);
}

/* The kernel's uses of one kind, at the offsets from `lowest` to `highest`. */
static struct object_uses look_up(const struct signature *signature, enum binding_kind kind,
                                  uint32_t lowest, uint32_t highest)
{
	const struct object_use *uses = signature->uses;
	size_t first = 0;
	size_t count = 0;

	for (size_t end = signature->n_uses; first < end;) {
		size_t middle = (first + end) / 2;

		if (object_use_compare(&uses[middle], &(struct object_use){lowest, .kind = kind}) <
		    0)
			first = middle + 1;
		else
			end = middle;
	}
	while (first + count < signature->n_uses && uses[first + count].kind == kind &&
	       uses[first + count].offset <= highest)
		count++;
	return (struct object_uses){count ? uses + first : NULL, count};
}

struct object_uses find_uses(const struct argument_binder *binder, enum binding_kind kind,
                             uint64_t at)
{
	return binder->block == NO_BUFFER ? look_up(binder->signature, kind, at, at)
	                                  : (struct object_uses){0};
}

static bool fit_texture(const struct argument_binder *binder, const struct argument *argument,
                        struct plan_binding *binding)
{
	const struct buffer_spec *buffer = &binder->job->buffers[argument->buffer];
	struct object_uses uses = find_uses(binder, binding->kind, binding->address);

	if (!uses.count)
		uses = look_up(binder->signature, binding->kind, OFFSET_UNKNOWN, OFFSET_UNKNOWN);
	if (uses.count || is_in_table(binder))
		return texture_fits(&argument->image, buffer, uses, binding, binder->err);

	/* The kernel may swap it with another one, or else never use it. */
	struct plan_binding tried = *binding;
	struct error ignored;

	uses = look_up(binder->signature, binding->kind, 0, OFFSET_UNKNOWN);
	if (!texture_fits(&argument->image, buffer, uses, &tried, &ignored))
		return texture_fits(&argument->image, buffer, (struct object_uses){0}, binding,
		                    binder->err);
	*binding = tried;
	return true;
}

bool bind_texture(const struct argument_binder *binder, const struct argument *argument,
                  enum binding_kind kind, uint64_t at)
{
	struct plan_binding binding = new_binding(binder, kind, argument->buffer, at);

	if (argument->offset)
		return error_set(binder->err, ERR_INVALID, "it takes a whole buffer");
	return check_room(binder, at, POINTER_SIZE) && fit_texture(binder, argument, &binding) &&
	       add_binding(binder, &binding);
}

/* Either mistake would crash the kernel. */
static bool suits_kernel(const struct argument_binder *binder, const struct tensor_map *map,
                         uint64_t at)
{
	struct object_uses uses = find_uses(binder, BINDING_TENSOR_MAP, at);

	if (!uses.count && find_uses(binder, BINDING_TENSOR_MAP, OFFSET_ON_STACK).count)
		return error_set(
		        binder->err, ERR_INVALID,
		        "the kernel uses a copy of the tensor map, which the device cannot "
		        "read; declare the parameter `const __grid_constant__`");
	for (size_t i = 0; i < uses.count; i++)
		if (uses.first[i].rank == map->rank)
			return true;
	return !uses.count ||
	       error_set(binder->err, ERR_INVALID,
	                 "the kernel uses the tensor map with %u axes, but `box` has %u",
	                 uses.first->rank, map->rank);
}

bool bind_tensor_map(const struct argument_binder *binder, const struct argument *argument,
                     uint64_t at)
{
	struct plan_binding binding = new_binding(binder, BINDING_TENSOR_MAP, argument->buffer, at);
	struct tensor_map map;

	if (!check_room(binder, at, TENSOR_MAP_BYTES) ||
	    !locate_in_buffer(binder, argument, NULL, &binding.offset) ||
	    !tensor_map_fits(argument->map, &binder->job->buffers[argument->buffer], binding.offset,
	                     binder->device, &map, binder->err) ||
	    !suits_kernel(binder, &map, at))
		return false;
	memcpy(binder->values + at, &map, sizeof(map));
	return add_binding(binder, &binding);
}

/* A surface is a copy of its buffer, and would overwrite what the launch wrote in another way. */
static bool collides(const struct job_spec *job, const struct plan_binding *surface,
                     const struct plan_binding *other)
{
	if (other->buffer >= job->n_buffers || other->kind == BINDING_TEXTURE)
		return false;
	if (other->buffer == surface->buffer)
		return other->kind != BINDING_SURFACE || !bindings_share_image(surface, other);
	return buffers_overlap(&job->buffers[surface->buffer], &job->buffers[other->buffer]);
}

bool check_surfaces(const struct job_spec *job, const struct plan_binding *bindings, size_t count,
                    struct error *err)
{
	size_t n_images = 0;

	for (const struct plan_binding *one = bindings; one < bindings + count; one++) {
		if (binding_is_image(one) && ++n_images > MAX_LAUNCH_IMAGES)
			return error_set(err, ERR_LIMIT,
			                 "a launch takes at most %d textures and surfaces",
			                 MAX_LAUNCH_IMAGES);
		for (size_t i = 0; one->kind == BINDING_SURFACE && i < count; i++)
			if (collides(job, one, &bindings[i]))
				return error_set(
				        err, ERR_INVALID,
				        "a launch that takes \"%s\" as a surface can take it "
				        "again only as that surface, or as a texture",
				        job->buffers[one->buffer].name);
	}
	return true;
}
