/* Whether a buffer can be a CUDA kernel's texture or surface, and in what form. */
#pragma once

#include "daemon/spec/job.h"

/* The binding has its kind, and gets the rest. The buffer must suit one of the uses, and only one.
 * If there are none, its dtype and shape decide. */
bool texture_fits(const struct image_spec *spec, const struct buffer_spec *buffer,
                  struct object_uses uses, struct plan_binding *binding, struct error *err);
