#include "daemon/compiler/cuda/ptx.h"

#include <sys/mman.h>
#include <unistd.h>

#include "daemon/compiler/cuda/tool.h"
#include "protocol/file.h"

enum { MAX_PRINTF_CALLS = 16384 };

#define COUNTED_PRINTF "__gpud_printf"

bool ptx_assemble(struct compilation *compilation, struct cuda_build *build)
{
	struct arena *arena = &compilation->arena;
	int input = memfd_create("ptx", 0);
	int output = memfd_create("cubin", 0);
	struct bytes arguments = {0};
	struct bytes cubin = {0};

	tool_add(&arguments, arena_format(arena, "-arch=%s", build_architecture(compilation)));
	tool_add(&arguments, arena_format(arena, "-o=/proc/self/fd/%d", output));
	tool_add(&arguments, arena_format(arena, "/proc/self/fd/%d", input));
	bool ok = (file_write_at(input, (struct span){build->ptx, strlen(build->ptx)}, 0) ||
	           error_set(&compilation->err, ERR_INTERNAL, "cannot pass on the PTX: %m")) &&
	          tool_run(compilation, "ptxas", &arguments) &&
	          file_read_all(output, "the cubin", GIB, &cubin, &compilation->err);

	build->cubin = (struct span){arena_copy(arena, cubin.data, cubin.size), cubin.size};
	bytes_free(&cubin);
	bytes_free(&arguments);
	close(input);
	close(output);
	return ok;
}

static void append_counted_printf(struct bytes *out)
{
	struct bytes notice = {0};

	bytes_printf(&notice, "[the output is cut after %d calls of printf]\n", MAX_PRINTF_CALLS);
	bytes_printf(
	        out,
	        " .global .align 8 .u64 __gpud_printf_calls; .global .b8 $gpud_notice[%zu] = {",
	        notice.size + 1);
	for (size_t i = 0; i < notice.size; i++)
		bytes_printf(out, "%d,", notice.data[i]);
	bytes_free(&notice);
	bytes_printf(out,
	             "0}; .func (.param .b32 result) " COUNTED_PRINTF
	             "(.param .b64 format, .param .b64 values) {"
	             " .reg .b64 calls, text, list; .reg .b32 count; .reg .pred last, past;"
	             " atom.global.add.u64 calls, [__gpud_printf_calls], 1;"
	             " setp.eq.u64 last, calls, %d; setp.gt.u64 past, calls, %d;"
	             " mov.b32 count, 0; @past bra done;"
	             " ld.param.b64 text, [format]; ld.param.b64 list, [values];"
	             " @last cvta.global.u64 text, $gpud_notice;"
	             " { .param .b64 first; .param .b64 second; .param .b32 returned;"
	             " st.param.b64 [first], text; st.param.b64 [second], list;"
	             " call (returned), vprintf, (first, second); ld.param.b32 count, [returned]; }"
	             " done: st.param.b32 [result], count; ret; }",
	             MAX_PRINTF_CALLS, MAX_PRINTF_CALLS);
}

/* The next place where vprintf stands as a whole word. */
static const char *find_vprintf(const char *ptx)
{
	for (const char *at = ptx; (at = strstr(at + 1, "vprintf"));)
		if (strchr(" \t\n),", at[-1]) && strchr(" \t\r\n(,", at[strlen("vprintf")]))
			return at;
	return NULL;
}

bool ptx_limit_printing(struct compilation *compilation, struct cuda_build *build)
{
	const char *declaration = find_vprintf(build->ptx);
	const char *rest = declaration ? strchr(declaration, ';') : NULL;
	struct bytes ptx = {0};

	if (!rest++)
		return true;
	/* All on one line, so that the assembler's line numbers still hold. */
	bytes_append(&ptx, build->ptx, (size_t)(rest - build->ptx));
	append_counted_printf(&ptx);
	for (const char *call; (call = find_vprintf(rest)); rest = call + strlen("vprintf")) {
		bytes_append(&ptx, rest, (size_t)(call - rest));
		bytes_append_string(&ptx, COUNTED_PRINTF);
	}
	bytes_append_string(&ptx, rest);
	build->ptx = arena_string(&compilation->arena, ptx.data);
	bytes_free(&ptx);
	return ptx_assemble(compilation, build);
}
