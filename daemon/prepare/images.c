#include "daemon/prepare/images.h"

#include "daemon/prepare/fit.h"

/* With no declared format, any channel will do that the shader sees as the type it declares. */
static uint32_t dtypes_for(const struct image_type *image)
{
	const uint32_t small_signed = BIT(DTYPE_INT8) | BIT(DTYPE_INT16);
	const uint32_t small_unsigned = BIT(DTYPE_UINT8) | BIT(DTYPE_UINT16);

	if (image->channels)
		return BIT(image->dtype);
	if (!image->is_integer)
		return BIT(DTYPE_FLOAT32) | BIT(DTYPE_FLOAT16) | small_signed | small_unsigned;
	return dtype_class(image->dtype) == DTYPE_CLASS_SIGNED ? small_signed | BIT(DTYPE_INT32)
	                                                       : small_unsigned | BIT(DTYPE_UINT32);
}

void image_print_layout(struct bytes *out, const struct image_type *image)
{
	static const char *const plain[] = {"", "width", "height, width", "depth, height, width"};
	static const char *const layered[] = {"", "", "layers, width", "layers, height, width"};

	dtypes_print(out, dtypes_for(image));
	if (image->is_cube)
		bytes_printf(out, " [6%s, width, width", image->is_layered ? " * layers" : "");
	else
		bytes_printf(out, " [%s", (image->is_layered ? layered : plain)[image->rank]);
	if (image->channels)
		bytes_printf(out, ", %u]", image->channels);
	else
		bytes_append_string(out, ", 1 or 2 or 4]");
}

/* Sets the binding's extent and channels. */
static bool measure_image(struct shape shape, const struct image_type *image,
                          struct plan_binding *binding)
{
	uint32_t *extent = binding->extent;

	if (shape.rank != image->rank && shape.rank != image->rank + 1)
		return false;
	binding->channels =
	        shape.rank > image->rank ? MIN(shape.sides[image->rank], UINT32_MAX) : 1;
	for (size_t axis = 0; axis < image->rank; axis++)
		extent[axis] = MIN(shape.sides[image->rank - 1 - axis], UINT32_MAX);
	if (image->is_cube &&
	    (extent[0] != extent[1] ||
	     (image->is_layered ? extent[2] % CUBE_FACES : extent[2] != CUBE_FACES)))
		return false;
	return image->channels ? binding->channels == image->channels
	                       : binding->channels <= 4 && binding->channels != 3;
}

/* A texel buffer has no rows. So if its channels are known, any rows of whole texels will do. */
static bool measure_texels(const struct buffer_spec *buffer, uint32_t channels,
                           struct plan_binding *binding)
{
	struct shape shape = buffer->shape;

	binding->channels = channels;
	binding->extent[0] = MIN(buffer->size / dtype_size(buffer->dtype) / channels, UINT32_MAX);
	return (shape.rank ? shape.sides[shape.rank - 1] : 1) % channels == 0;
}

static bool buffer_suits(const struct buffer_spec *buffer, const struct image_spec *spec,
                         const struct parameter *parameter, struct plan_binding *binding,
                         struct error *err)
{
	const struct image_type *image = &parameter->image;
	uint32_t channels = image->channels ?: spec->channels;
	struct bytes layout = {0};

	binding->dtype = buffer->dtype;
	binding->extent[0] = binding->extent[1] = binding->extent[2] = 1;
	bool has_shape = parameter_is_texel_buffer(parameter) && channels
	                         ? measure_texels(buffer, channels, binding)
	                         : measure_image(buffer->shape, image, binding);
	if (has_shape && buffer->size && (dtypes_for(image) & BIT(buffer->dtype)))
		return !spec->channels || spec->channels == binding->channels ||
		       error_set(err, ERR_INVALID,
		                 "`channels` is %u, but the shader sees %u in \"%s\"",
		                 spec->channels, binding->channels, buffer->name);
	image_print_layout(&layout, image);
	error_format(err, ERR_INVALID, "it takes %s, but \"%s\" is %s %s%s", layout.data,
	             buffer->name, dtype_names[buffer->dtype], shape_text(buffer->shape).text,
	             binding->channels == 3 ? "; \"channels\": 4 pads an image's file" : "");
	bytes_free(&layout);
	return false;
}

static bool check_sampler(const struct image_spec *spec, uint32_t sampling, struct error *err)
{
	const struct sampler *sampler = &spec->sampler;

	/* The default is CUDA's, but nearly every shader is written for the opposite. */
	if (!spec->states_normalized)
		return error_set(
		        err, ERR_INVALID,
		        "the shader samples with it, so state \"normalized\" in its {\"texture\": "
		        "...} or {\"sampler\": ...}: "
		        "true for coordinates from 0 to 1, as most shaders have them, or false "
		        "for coordinates in texels");
	if (sampler->filter == FILTER_LINEAR && (sampling & SAMPLING_OF_INTEGERS))
		return error_set(
		        err, ERR_INVALID,
		        "the shader samples integers with it, which no \"linear\" filter mixes");
	if (sampler->is_normalized)
		return true;
	if (sampler->address == ADDRESS_WRAP || sampler->address == ADDRESS_MIRROR)
		return error_set(err, ERR_INVALID,
		                 "\"wrap\" and \"mirror\" need \"normalized\": true");
	return !(sampling & SAMPLING_NEEDS_NORMALIZED) ||
	       error_set(
	               err, ERR_UNSUPPORTED,
	               "it needs \"normalized\": true, since Vulkan takes coordinates in texels "
	               "only "
	               "for plain samples of 1D and 2D images: with no layers, offsets, gradients, "
	               "projection or gathering");
}

static bool has_settings(const struct image_spec *spec)
{
	return spec->sampler.filter != FILTER_NEAREST || spec->sampler.address != ADDRESS_CLAMP ||
	       spec->sampler.is_normalized;
}

/* Fetching a texel by its index ignores the sampler, which then is one that suits any image. */
static bool choose_sampler(const struct image_spec *spec, const struct parameter *parameter,
                           struct sampler *sampler, struct error *err)
{
	*sampler = (struct sampler){.is_normalized = true};
	if (!parameter->sampling)
		return true;
	if (parameter->kind == PARAMETER_SAMPLED_IMAGE)
		return !has_settings(spec) || error_set(err, ERR_INVALID,
		                                        "the shader samples it with a separate "
		                                        "sampler, so give the settings to "
		                                        "that one, as {\"sampler\": {...}}");
	*sampler = spec->sampler;
	return check_sampler(spec, parameter->sampling, err);
}

static bool check_form(const struct argument *argument, const struct parameter *parameter,
                       struct error *err)
{
	bool is_surface = parameter_is_surface(parameter);

	if (parameter->kind == PARAMETER_SAMPLER)
		return argument->kind == ARGUMENT_SAMPLER ||
		       error_set(
		               err, ERR_INVALID,
		               "it takes settings, such as {\"sampler\": {\"filter\": \"linear\", "
		               "\"address\": \"clamp\", \"normalized\": true}}");
	return (argument->kind == ARGUMENT_BUFFER && !argument->offset) ||
	       argument->kind == (is_surface ? ARGUMENT_SURFACE : ARGUMENT_TEXTURE) ||
	       error_set(err, ERR_INVALID,
	                 "it takes the name of a whole buffer, or {\"%s\": {\"buffer\": name}}",
	                 is_surface ? "surface" : "texture");
}

bool bind_image(const struct argument_binder *binder, const struct argument *argument,
                const struct parameter *parameter)
{
	struct plan_binding binding = {binder->parameter, .buffer = NO_BUFFER};
	struct error *err = binder->err;
	bool is_left_out = argument->kind == ARGUMENT_NULL && !parameter->is_used;

	if (!is_left_out && !check_form(argument, parameter, err))
		return false;
	if (!is_left_out && parameter->kind != PARAMETER_SAMPLER) {
		binding.buffer = argument->buffer;
		binding.is_written = !parameter->read_only;
		binding.kind = parameter_is_surface(parameter) ? BINDING_SURFACE : BINDING_TEXTURE;
		if (!buffer_suits(&binder->job->buffers[argument->buffer], &argument->image,
		                  parameter, &binding, err))
			return false;
	}
	if (!choose_sampler(&argument->image, parameter, &binding.sampler, err))
		return false;
	bytes_append(binder->bindings, &binding, sizeof(binding));
	return true;
}
