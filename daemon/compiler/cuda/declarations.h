/* The compilers keep no names of parameters, and list no kernels until they have finished. So both
 * are read off the source. Macros can hide a declaration, and a condition can leave one out:
 * what is found here is a guess, for messages or for a compiler to confirm. */
#pragma once

#include "daemon/compiler/compilation.h"

/* A kernel with its body, or a __device__ or __constant__ variable. */
struct declaration {
	const char *name; /* without its namespace or template arguments */
	bool is_kernel;
	bool is_template;
	const struct header *header; /* NULL in the kernel's own code */
	size_t end;                  /* the offset after a kernel's { or a variable's ; */
	const char **parameters;     /* their names, which may be empty */
	size_t n_parameters;
	/* What C++ can call the parameters' types at `end`, with commas between. For a variable, a
	 * pointer to its type. NULL if they depend on an #if. */
	const char *types;
};

struct declarations {
	const struct declaration *list;
	size_t count;
	bool may_hide_templates; /* behind a macro for __global__, so the list may lack some */
	bool needs_nvcc;         /* the code calls CUDA's runtime, whatever is defined */
};

/* Only an inspection looks for variables. */
struct declarations declarations_find(struct compilation *compilation);

/* The one kernel that is declared, if there is only one and it is not called `entry`. */
const char *declarations_other_kernel(const struct declarations *declarations, const char *entry);
/* Whether the user's code has a kernel template besides the kernel with this name. */
bool declarations_have_other_template(const struct declarations *declarations, const char *kernel);
/* The kernel that has this name and number of parameters, or NULL. If several do, it has only the
 * names on which they agree. */
const struct declaration *declarations_match(struct arena *arena,
                                             const struct declarations *declarations,
                                             const struct signature *signature);
void declaration_name_parameters(const struct declaration *declaration,
                                 struct parameter *parameters, size_t count);
