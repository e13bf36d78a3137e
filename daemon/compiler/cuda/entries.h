/* From the entry that a user wrote to the kernel that it means. */
#pragma once

#include "daemon/compiler/compilation.h"

/* A C++ expression for the address of "ns::k", "k<8>" or one overload, "k(float *, int)". */
const char *entry_address(struct arena *arena, const char *entry);

/* A demangled kernel without its parameters. */
const char *entry_name(struct arena *arena, const char *kernel);
/* A demangled variable as C++ can name it, or NULL if it lies inside a function. */
const char *variable_name(struct arena *arena, const char *variable);

/* The one kernel among `symbols` that `entry` names, as an index. If the job gave no `entry`,
 * the only kernel will do. On failure, lists the kernels. */
bool entry_find(struct compilation *compilation, const char *entry, const char *const *symbols,
                size_t n_symbols, size_t *found);
