/* Whether a buffer can be one of a shader's images. */
#pragma once

#include "daemon/ipc/program.h"
#include "daemon/spec/job.h"

/* Also gives the binding the image's extent and format. */
bool image_fits(const struct buffer_spec *buffer, const struct image_type *image,
                struct plan_binding *binding, struct error *err);
