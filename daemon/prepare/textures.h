/* Whether a buffer can be a CUDA kernel's texture or surface, and in what form. */
#pragma once

#include "daemon/spec/job.h"

/* The binding has its kind, and gets the rest. `use` is NULL if the kernel's code does not tell,
 * and then the buffer's dtype and shape decide. */
bool texture_fits(const struct image_spec *spec, const struct buffer_spec *buffer,
                  const struct object_use *use, struct plan_binding *binding, struct error *err);
