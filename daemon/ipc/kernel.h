/* A kernel's code, and how to compile it. */
#pragma once

#include "protocol/api.h"
#include "protocol/compiler_options.h"
#include "protocol/number.h"

struct define {
	const char *name;
	const char *value;
};

struct header {
	const char *name; /* a relative path without ".." */
	const char *text;
};

/* A shader's specialization constant. */
struct constant {
	const char *name; /* or its id, in digits */
	struct number value;
};

/* A buffer that is copied to a CUDA variable before a launch, or from it afterwards. */
struct variable_copy {
	const char *variable;
	size_t buffer;
	const struct variable_copy *next;
};

struct kernel_spec {
	const char *name;
	enum language language;
	struct span code;     /* followed by a NUL */
	const char *filename; /* what the compiler's messages call the code */
	const char *entry;
	bool lacks_entry; /* so `entry` is its key, and CUDA's only kernel will do too */
	struct define *defines;
	size_t n_defines;
	struct compiler_option *options;
	size_t n_options;
	struct header *headers;
	size_t n_headers;
	struct constant *constants;
	size_t n_constants;
	/* Of the code and the headers, which so are read once, however often they are used. */
	uint64_t digest[2];
	const struct variable_copy *copies; /* of all its launches, linked by `next` */
};
