/* What the extension needs of the package, and the strings that it uses on every call. */
#pragma once

#include "client/python/extension/extension.h"

/* clang-format off */
#define HOOKS(X) \
	X(ndarray) X(generic) X(empty) X(dtypes) X(Buffer) X(Kept) X(InvalidError) \
	X(NoDaemonError) X(failure) X(plain) X(typed) X(is_array) X(Number)
/* clang-format on */

/* clang-format off */
#define WORDS(X) \
	X(kernels) X(buffers) X(steps) X(kernel) X(code) X(args) X(grid) X(size) X(offset) \
	X(byte_offset) X(shape) X(fill) X(data) X(output) X(keep) X(from) X(struct) X(buffer) \
	X(time) X(params) X(base) X(_buffer) X(_handle) X(user) X(_session) X(connection) \
	X(queued) X(failed) X(f_lasti) X(tensor_map) X(texture) X(surface) X(sampler) \
	X(dtype) X(_memory)
/* clang-format on */

enum { NUMBER_DTYPE, NUMBER_VALUE }; /* the items of a Number */

extern struct hooks {
#define DECLARE(name) PyObject *name;
	HOOKS(DECLARE)
#undef DECLARE
} hooks;

enum word {
#define DECLARE(name) WORD_##name,
	WORDS(DECLARE)
#undef DECLARE
	        N_WORDS
};

extern PyObject *words[N_WORDS];
#define WORD(name) words[WORD_##name]

bool words_init(void);
PyObject *hooks_bind(PyObject *module, PyObject *source);

/* These raise, and return NULL. The second frees the reply. */
PyObject *raise_invalid(const char *message);
PyObject *raise_failure(struct gpud_reply *failure);
/* The reply's JSON. */
PyObject *text_of(struct gpud_reply *reply);
