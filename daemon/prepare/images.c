#include "daemon/prepare/images.h"

/* With no declared format, any channel will do that the shader sees as the type it declares. */
static bool channel_fits(const struct image_type *image, enum dtype dtype)
{
	if (image->channels)
		return dtype == image->dtype;
	if (dtype == DTYPE_BOOL || dtype == DTYPE_BFLOAT16 || dtype_is_float8(dtype) ||
	    dtype_size(dtype) > 4)
		return false;
	return image->is_integer ? dtype_class(dtype) == dtype_class(image->dtype)
	                         : dtype_class(dtype) == DTYPE_CLASS_FLOAT || dtype_size(dtype) < 4;
}

bool image_fits(const struct buffer_spec *buffer, const struct image_type *image,
                struct plan_binding *binding, struct error *err)
{
	static const char *const forms[] = {"", "width", "height, width", "depth, height, width"};
	struct shape shape = buffer->shape;
	uint64_t channels = shape.rank == image->rank + 1 ? shape.sides[image->rank] : 1;
	bool fits =
	        shape.rank - image->rank <= 1 && buffer->size &&
	        channel_fits(image, buffer->dtype) &&
	        (image->channels ? channels == image->channels : channels <= 4 && channels != 3);

	if (!fits)
		return error_set(err, ERR_INVALID, "it takes %s [%s, %u], but \"%s\" is %s %s%s",
		                 dtype_names[image->dtype], forms[image->rank],
		                 image->channels ? image->channels : 4, buffer->name,
		                 dtype_names[buffer->dtype], shape_text(shape).text,
		                 channels == 3 ? "; \"channels\": 4 pads an image's file" : "");
	for (size_t axis = 0; axis < 3; axis++)
		binding->extent[axis] =
		        axis < image->rank ? MIN(shape.sides[image->rank - 1 - axis], UINT32_MAX)
		                           : 1;
	binding->dtype = buffer->dtype;
	binding->channels = channels;
	return true;
}
