/* Collects the types of a signature or a variable, for the compilers of both APIs. */
#pragma once

#include "daemon/ipc/program.h"

/* A zeroed table is empty. */
struct type_table {
	struct bytes types; /* of struct type */
};

size_t type_table_count(const struct type_table *table);
/* Valid until the table grows. */
struct type *type_table_at(const struct type_table *table, uint32_t index);

/* Adds so many adjacent types that any buffer fits, and returns the index of the first. */
uint32_t type_table_reserve(struct type_table *table, uint32_t count);
/* Works out the type's `dtypes` and `data_size`, so its inner types must have been set. */
void type_table_set(struct type_table *table, uint32_t index, struct type type);

/* Moves the types into the arena, and leaves the table empty. */
const struct type *type_table_take(struct type_table *table, struct arena *arena, size_t *count);
