/* One request on its way to a program. All that the program points to lives in the arena. */
#pragma once

#include "daemon/ipc/compile.h"
#include "daemon/ipc/program.h"

struct compilation {
	struct compile_request request;
	const char *folder; /* for files that a compiler needs; the same for every compilation */
	struct arena arena;
	struct bytes log;
	struct program program;
	struct error err;
	bool has_precompiled; /* it has left headers that make a like compile quick */
};

bool compilation_run(struct compilation *compilation);
void compilation_free(struct compilation *compilation);

/* Fails with the first error in the log as the message. */
bool compilation_fail_with_log(struct compilation *compilation);

bool compile_cuda(struct compilation *compilation); /* also PTX, cubins and fatbins */
bool compile_glsl(struct compilation *compilation);
bool compile_hlsl(struct compilation *compilation);
bool compile_spirv(struct compilation *compilation);
