#include "daemon/prepare/textures.h"

#include <inttypes.h>

enum { MAX_IMAGE_RANK = 3, MAX_CHANNEL_BYTES = 4, MAX_CHANNELS = 4 };

struct candidate {
	const struct image_spec *spec;
	const struct buffer_spec *buffer;
	const struct object_use *use;
	struct plan_binding *binding;
	struct error *err;
};

static uint64_t last_side(struct shape shape)
{
	return shape.rank ? shape.sides[shape.rank - 1] : 1;
}

static bool may_be_channels(uint64_t side)
{
	return side == 1 || side == 2 || side == MAX_CHANNELS;
}

static bool refuse_ambiguous(const struct candidate *c)
{
	return error_set(c->err, ERR_INVALID,
	                 "the last side of \"%s\", %s, could be its width or its channels; "
	                 "state `channels`",
	                 c->buffer->name, shape_text(c->buffer->shape).text);
}

static bool refuse_shape(const struct candidate *c)
{
	static const char *const forms[N_LAYERS][MAX_IMAGE_RANK + 1] = {
	        [LAYERS_NONE] = {"", "width", "height, width", "depth, height, width"},
	        [LAYERS_STACK] = {"", "layers, width", "layers, height, width"},
	        [LAYERS_CUBE] = {[2] = "6, width, width"},
	        [LAYERS_CUBES] = {[2] = "6 * layers, width, width"},
	};
	const struct image_form *form = &c->binding->form;
	const char *sides = form->rank <= MAX_IMAGE_RANK ? forms[form->layers][form->rank] : NULL;

	return error_set(c->err, ERR_INVALID,
	                 "it takes [%s], and after that a side of 1, 2 or 4 if it has channels, "
	                 "but \"%s\" is %s%s",
	                 sides && *sides ? sides : "one to three sides", c->buffer->name,
	                 shape_text(c->buffer->shape).text,
	                 last_side(c->buffer->shape) == 3 ? "; \"channels\": 4 pads an image's file"
	                                                  : "");
}

/* A texture that is fetched by index takes any shape. */
static bool shape_flat(const struct candidate *c)
{
	struct shape shape = c->buffer->shape;
	uint64_t count = c->buffer->size / dtype_size(c->buffer->dtype);
	uint64_t shown = shape.rank > 1 && may_be_channels(last_side(shape)) ? last_side(shape) : 1;
	uint64_t channels = c->spec->channels ?: shown;

	if (!c->spec->channels && shown > 1 && c->use->channels <= 1)
		return refuse_ambiguous(c);
	if (!count || count % channels)
		return refuse_shape(c);
	c->binding->channels = channels;
	c->binding->extent[0] = MIN(count / channels, UINT32_MAX);
	c->binding->extent[1] = c->binding->extent[2] = 1;
	return true;
}

static bool guess_rank(const struct candidate *c)
{
	struct shape shape = c->buffer->shape;
	bool may_have_channels = shape.rank > 1 && may_be_channels(last_side(shape));

	if (!c->spec->channels && may_have_channels && shape.rank <= MAX_IMAGE_RANK)
		return refuse_ambiguous(c);

	bool has_channels =
	        may_have_channels && (!c->spec->channels || c->spec->channels == last_side(shape));
	c->binding->form.rank = shape.rank - has_channels;
	return true;
}

/* Layers count as depth, whatever the rank. */
static bool shape_array(const struct candidate *c)
{
	struct plan_binding *binding = c->binding;
	struct image_form form = binding->form;
	struct shape shape = c->buffer->shape;
	size_t n_sides = form.rank + (form.layers != LAYERS_NONE);
	uint64_t channels = shape.rank == n_sides + 1 ? last_side(shape) : 1;

	if (!form.rank || n_sides > MAX_IMAGE_RANK || shape.rank - n_sides > 1 ||
	    !c->buffer->size || !may_be_channels(channels) ||
	    (c->spec->channels && c->spec->channels != channels))
		return refuse_shape(c);
	binding->channels = channels;
	for (size_t axis = 0; axis < MAX_IMAGE_RANK; axis++)
		binding->extent[axis] =
		        axis < form.rank ? MIN(shape.sides[n_sides - 1 - axis], UINT32_MAX) : 1;
	if (form.layers)
		binding->extent[2] = MIN(shape.sides[0], UINT32_MAX);
	return form.layers < LAYERS_CUBE ||
	       (binding->extent[0] == binding->extent[1] &&
	        (form.layers == LAYERS_CUBE ? binding->extent[2] == CUBE_FACES
	                                    : binding->extent[2] % CUBE_FACES == 0)) ||
	       refuse_shape(c);
}

/* Surfaces only move bytes. */
static bool format_surface(const struct candidate *c)
{
	struct plan_binding *binding = c->binding;
	size_t texel = dtype_size(c->buffer->dtype) * binding->channels;

	binding->dtype = texel == 1 ? DTYPE_UINT8 : texel == 2 ? DTYPE_UINT16 : DTYPE_UINT32;
	binding->channels = texel / dtype_size(binding->dtype);
	if (binding->channels > MAX_CHANNELS)
		return error_set(c->err, ERR_INVALID,
		                 "a texel has at most 16 bytes, but those of \"%s\" have %zu",
		                 c->buffer->name, texel);
	if (c->use && c->use->texel_bytes && c->use->texel_bytes != texel)
		return error_set(
		        c->err, ERR_INVALID,
		        "the kernel takes its texels to have %u bytes, but those of \"%s\", "
		        "%s %s, have %zu",
		        c->use->texel_bytes, c->buffer->name, dtype_names[c->buffer->dtype],
		        shape_text(c->buffer->shape).text, texel);
	return true;
}

static bool is_integer(enum dtype_class class)
{
	return class == DTYPE_CLASS_SIGNED || class == DTYPE_CLASS_UNSIGNED;
}

static bool format_texture(const struct candidate *c)
{
	struct plan_binding *binding = c->binding;
	enum dtype dtype = c->buffer->dtype;
	enum dtype_class class = dtype_class(dtype);
	bool filters = c->spec->sampler.filter == FILTER_LINEAR;
	enum dtype_class read = c->use ? c->use->class : filters ? DTYPE_CLASS_FLOAT : class;
	bool fits = dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT16
	                    ? read == DTYPE_CLASS_FLOAT
	                    : is_integer(class) &&
	                              (read == class || (read == DTYPE_CLASS_FLOAT &&
	                                                 dtype_size(dtype) < MAX_CHANNEL_BYTES));

	binding->dtype = dtype;
	binding->form.scales = is_integer(class) && read == DTYPE_CLASS_FLOAT &&
	                       dtype_size(dtype) < MAX_CHANNEL_BYTES;
	/* No texture has wider channels, so kernels read doubles as pairs of integers. */
	if (dtype_size(dtype) == sizeof(uint64_t)) {
		bool is_complex = class == DTYPE_CLASS_COMPLEX;

		fits = binding->channels <= MAX_CHANNELS / 2 &&
		       (!c->use || is_integer(read) != is_complex);
		binding->dtype = is_complex ? DTYPE_FLOAT32 : DTYPE_UINT32;
		binding->channels *= 2;
	}
	if (!fits || dtype_size(dtype) > sizeof(uint64_t))
		return error_set(
		        c->err, ERR_INVALID, "it takes %s, but \"%s\" is %s",
		        read == DTYPE_CLASS_SIGNED ? "int8, int16 or int32"
		        : read == DTYPE_CLASS_UNSIGNED
		                ? "uint8, uint16 or uint32"
		                : "float32, float16, or integers of 8 or 16 bits to read as 0 to 1",
		        c->buffer->name, dtype_names[dtype]);
	if (c->use && !c->spec->channels && c->use->channels > binding->channels)
		return error_set(c->err, ERR_INVALID,
		                 "the kernel reads %u channels, but \"%s\", %s, has %u",
		                 c->use->channels, c->buffer->name,
		                 shape_text(c->buffer->shape).text, binding->channels);
	return true;
}

/* CUDA would ignore these settings in silence. */
static bool check_sampler(const struct candidate *c)
{
	const struct plan_binding *binding = c->binding;
	struct sampler sampler = binding->sampler;

	if (binding->form.is_flat && (sampler.filter != FILTER_NEAREST || sampler.is_normalized))
		return error_set(
		        c->err, ERR_INVALID,
		        "the kernel fetches it by index, so it cannot be filtered or `normalized`");
	if (sampler.filter == FILTER_LINEAR && is_integer(dtype_class(binding->dtype)) &&
	    !binding->form.scales)
		return error_set(c->err, ERR_INVALID,
		                 "a linear `filter` gives floats, but the kernel reads integers");
	if ((sampler.address == ADDRESS_WRAP || sampler.address == ADDRESS_MIRROR) &&
	    !sampler.is_normalized)
		return error_set(c->err, ERR_INVALID,
		                 "to wrap or mirror, coordinates must be `normalized`");
	return true;
}

static bool fits_use(const struct candidate *c)
{
	const struct object_use *use = c->use;
	struct plan_binding *binding = c->binding;

	binding->sampler = c->spec->sampler;
	if (use)
		binding->form =
		        (struct image_form){use->rank, use->layers, .is_flat = use->is_flat};
	if (!use && !guess_rank(c))
		return false;
	if (!(use && use->is_flat ? shape_flat : shape_array)(c))
		return false;
	if (binding->kind == BINDING_SURFACE)
		return buffer_is_writable(c->buffer, c->err) && format_surface(c);
	return format_texture(c) && check_sampler(c);
}

static bool refuse_undecided(const struct buffer_spec *buffer, const struct plan_binding *one,
                             const struct plan_binding *other, struct error *err)
{
	return error_set(err, ERR_INVALID,
	                 "\"%s\", %s %s, suits two ways in which the kernel uses such objects, and "
	                 "its code does not show which is meant; %s",
	                 buffer->name, dtype_names[buffer->dtype], shape_text(buffer->shape).text,
	                 one->channels != other->channels ? "state `channels`"
	                                                  : "give each way a parameter of its own");
}

bool texture_fits(const struct image_spec *spec, const struct buffer_spec *buffer,
                  struct object_uses uses, struct plan_binding *binding, struct error *err)
{
	const struct plan_binding blank = *binding;
	struct plan_binding tried = blank;
	struct candidate candidate = {spec, buffer, NULL, &tried, err};
	bool is_found = false;

	for (size_t i = 0; i < MAX(uses.count, 1); i++, tried = blank) {
		candidate.use = uses.count ? &uses.first[i] : NULL;
		if (!fits_use(&candidate))
			continue;
		/* A fetch by index takes any shape, so it counts only if nothing else fits. */
		if (!is_found || tried.form.is_flat < binding->form.is_flat)
			*binding = tried;
		else if (tried.form.is_flat == binding->form.is_flat &&
		         !bindings_share_image(binding, &tried))
			return refuse_undecided(buffer, binding, &tried, err);
		is_found = true;
	}
	return is_found;
}
