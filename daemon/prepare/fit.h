/* Whether a buffer holds what a pointer, a descriptor or a variable is declared as: the right
 * dtype, enough bytes, and a shape that agrees with the strides. Nothing here depends on the API.
 */
#pragma once

#include "daemon/ipc/program.h"
#include "daemon/spec/job.h"

/* `offset` is in bytes, and inside the buffer. */
bool buffer_fits(const struct buffer_spec *buffer, uint64_t offset, const struct type *types,
                 const struct type *target, struct error *err);

/* Whether a block that a shader uses can do without a buffer. */
bool null_fits(const struct type *target, struct error *err);

/* The dtypes whose bits mean the same as this one's, but for the sign. */
uint32_t dtypes_like(enum dtype dtype);
/* Such as "int32 or float32". */
void dtypes_print(struct bytes *out, uint32_t dtypes);

/* Finds a CUDA variable by its name, with or without its namespace. `way` is COPY_SET or COPY_GET.
 * The buffer may cover only the start of an array, or of anything that is only read. */
bool variable_fits(const struct program *program, const char *name, int way,
                   const struct buffer_spec *buffer, uint32_t *index, struct error *err);
