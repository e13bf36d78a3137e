/* Dtypes and complex numbers as people write them. The rules of reader.h apply. */
#pragma once

#include "protocol/reader.h"

/* Takes a dtype's name or one of its usual spellings, such as f32 or half, in either case. */
bool dtype_find(const char *name, enum dtype *dtype);
/* Refuses a name such as float, which means different dtypes in different languages. */
bool dtype_is_unambiguous(const char *name, struct error *err);
bool read_dtype(const struct reader *reader, const cJSON *value, enum dtype *result);

/* Whether it is meant as {"re": ..., "im": ...}. */
bool is_complex(const cJSON *value);
/* Finds the real and the imaginary part, and refuses anything else. */
bool read_complex(const struct reader *reader, const cJSON *value, const cJSON *parts[2]);
/* Refuses a dtype that is not complex. */
bool dtype_takes_complex(enum dtype dtype, struct error *err);
