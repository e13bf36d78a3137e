/* Prepares CUDA C++ or GLSL so that it means the same to NVRTC, nvcc and shaderc. */
#pragma once

#include "daemon/compiler/compilation.h"
#include "protocol/directives.h"

/* The context of an editor that source_edit() calls. */
struct source_file {
	struct compilation *compilation;
	const char *name; /* a header's; empty for the kernel's own code */
	void *context;
};

/* Edits the directives of the request's code, and then of its headers. */
void source_edit(struct compilation *compilation, directive_editor *edit, void *context);

/* The kernel's header that a file means by a name, or NULL. As with files, a name in quotes is
 * first looked for beside the file that has it. */
const struct header *source_find_header(const struct source_file *file, struct header_name name);

/* Call it first. It evens out line ends and `#pragma once`, has each #include find that header,
 * and has each #define that overrides one of `defines` fail. */
bool source_prepare(struct compilation *compilation);
