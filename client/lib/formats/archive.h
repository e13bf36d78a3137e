/* Files that hold arrays by name: NumPy's .npz, and .safetensors. */
#pragma once

#include "base/arena.h"
#include "client/lib/formats/array.h"

/* The names of all the arrays in one. */
struct archive_keys {
	const char **names;
	size_t count;
};

/* Finds the array that `key` names or, if that is NULL, the only one. */
bool archive_choose(const struct archive_keys *keys, const char *key, size_t *index,
                    struct error *err);

/* For both, `array` comes as the file's bytes. Its data stays there if it is stored as it is. */
bool npz_read(struct array *array, const char *key, struct arena *arena, struct archive_keys *keys,
              struct error *err);
bool safetensors_read(struct array *array, const char *key, struct arena *arena,
                      struct archive_keys *keys, struct error *err);

struct named_array {
	const char *key;
	const struct array *array; /* mapped */
};

/* Both write at the start of `fd`. */
bool npz_write(const struct named_array *arrays, size_t count, int fd, struct error *err);
bool safetensors_write(const struct named_array *arrays, size_t count, int fd, struct error *err);
