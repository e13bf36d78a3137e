/* Whether a buffer holds what a pointer or a descriptor is declared to refer to. */
#pragma once

#include "daemon/ipc/plan.h"
#include "daemon/ipc/program.h"

/* `offset` is in bytes, and inside the buffer. */
bool buffer_fits(const struct buffer_spec *buffer, uint64_t offset, const struct type *types,
                 const struct type *target, struct error *err);

/* Also gives the binding the image's extent and format. */
bool image_fits(const struct buffer_spec *buffer, const struct image_type *image,
                struct plan_binding *binding, struct error *err);

/* Finds a CUDA variable by its name, with or without its namespace. The buffer may be shorter. */
bool variable_fits(const struct program *program, const char *name,
                   const struct buffer_spec *buffer, uint32_t *index, struct error *err);
