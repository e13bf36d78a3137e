/* Checks the arguments of a shader's images, texel buffers and samplers. */
#pragma once

#include "daemon/prepare/bindings.h"

/* Appends one binding. */
bool bind_image(const struct argument_binder *binder, const struct argument *argument,
                const struct parameter *parameter);

/* What suits the image, such as "float32 [height, width, 4]". */
void image_print_layout(struct bytes *out, const struct image_type *image);
