#include "daemon/runner/textures.h"

#include <utlist.h>

struct placed_image {
	const struct plan_binding *binding; /* the first that took it */
	struct slice slice;
	struct image *image;
	enum { IMAGE_STALE, IMAGE_CURRENT, IMAGE_NEWER } state; /* compared with its buffer */
	struct placed_image *next;
};

static const struct object_backend *backend_of(const struct job *job)
{
	return job->executor->context->backend->objects;
}

static bool overlap(struct slice one, struct slice other)
{
	return one.memory == other.memory && one.offset < other.offset + other.size &&
	       other.offset < one.offset + one.size;
}

/* A pointer reaches what lies before its offset too. */
static struct slice whole_of(const struct job *job, size_t binding)
{
	uint32_t buffer = job->plan->bindings[binding].buffer;

	return buffer == NO_BUFFER ? (struct slice){0} : job->buffers[buffer].slice;
}

struct image *textures_take(struct job *job, size_t index, struct error *err)
{
	const struct plan_binding *binding = &job->plan->bindings[index];
	struct placed_image *placed = job->images;

	while (placed && (placed->binding->buffer != binding->buffer ||
	                  placed->binding->kind != binding->kind ||
	                  !bindings_share_image(placed->binding, binding)))
		placed = placed->next;
	if (!placed) {
		struct image *image =
		        backend_of(job)->create_image(job->executor->context, binding, err);

		if (!image)
			return NULL;
		if (!job->images)
			job->bound_images = ARENA_NEW(&job->arena, struct placed_image *,
			                              job->plan->n_bindings);
		placed = ARENA_NEW(&job->arena, struct placed_image, 1);
		*placed = (struct placed_image){binding, whole_of(job, index), image,
		                                .state = IMAGE_STALE};
		LL_PREPEND(job->images, placed);
	}
	job->bound_images[index] = placed;
	return placed->image;
}

static bool bring_together(struct job *job, struct placed_image *placed, struct error *err)
{
	bool to_image = placed->state == IMAGE_STALE;

	placed->state = IMAGE_CURRENT;
	return backend_of(job)->copy_image(job->executor->context, placed->image, placed->slice,
	                                   to_image, err);
}

bool textures_before(struct job *job, const struct plan_command *command, struct error *err)
{
	size_t end = job->images ? command->first_binding + command->n_bindings : 0;

	for (size_t i = command->first_binding; i < end; i++) {
		struct placed_image *own = job->bound_images[i];

		for (struct placed_image *other = job->images; other; other = other->next)
			if (other != own && other->state == IMAGE_NEWER &&
			    overlap(other->slice, whole_of(job, i)) &&
			    !bring_together(job, other, err))
				return false;
		if (own && own->state == IMAGE_STALE && !bring_together(job, own, err))
			return false;
	}
	return true;
}

void textures_outdate(struct job *job, struct slice slice)
{
	for (struct placed_image *placed = job->images; placed; placed = placed->next)
		if (overlap(placed->slice, slice))
			placed->state = IMAGE_STALE;
}

/* A kernel that has a pointer can cast `const` away. */
void textures_after(struct job *job, const struct plan_command *command)
{
	size_t end = job->images ? command->first_binding + command->n_bindings : 0;

	for (size_t i = command->first_binding; i < end; i++) {
		enum binding_kind kind = job->plan->bindings[i].kind;

		if (kind != BINDING_TEXTURE)
			textures_outdate(job, whole_of(job, i));
		if (kind == BINDING_SURFACE)
			job->bound_images[i]->state = IMAGE_NEWER;
	}
}

bool textures_store(struct job *job, struct error *err)
{
	for (struct placed_image *placed = job->images; placed; placed = placed->next)
		if (placed->state == IMAGE_NEWER && !bring_together(job, placed, err))
			return false;
	return true;
}

void textures_release(struct job *job)
{
	for (struct placed_image *placed = job->images; placed; placed = placed->next)
		backend_of(job)->free_image(job->executor->context, placed->image);
	job->images = NULL;
}
