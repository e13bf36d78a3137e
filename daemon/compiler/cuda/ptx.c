#include "daemon/compiler/cuda/ptx.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/compiler/cuda/probe.h"
#include "daemon/compiler/cuda/tool.h"

enum { MAX_PRINTF_CALLS = 16384 };

#define COUNTED_PRINTF "__gpud_printf"

bool ptx_assemble(struct compilation *compilation, struct cuda_build *build)
{
	struct bytes arguments = {0};

	tool_add(&arguments,
	         arena_format(&compilation->arena, "-arch=%s", build_architecture(compilation)));
	tool_add_options(&arguments, &compilation->request.kernel, TO_PTXAS);
	if (compilation->request.inspects)
		tool_add(&arguments, "-v");
	tool_add(&arguments, "-o=source.cubin");
	tool_add(&arguments, "source.ptx");
	bool ok = tool_write(compilation, "source.ptx",
	                     (struct span){build->ptx, strlen(build->ptx)}) &&
	          tool_run(compilation, "ptxas", &arguments) &&
	          tool_read(compilation, "source.cubin", &build->cubin);

	unlink(tool_path(compilation, "source.ptx"));
	bytes_free(&arguments);
	return ok;
}

void ptx_read_spills(const char *log, const char *symbol, struct resources_used *used)
{
	const char *heading = "Function properties for ";
	size_t length = strlen(symbol);

	for (const char *at = log; (at = strstr(at, heading));) {
		at += strlen(heading);
		if (strncmp(at, symbol, length) != 0 || at[length] != '\n')
			continue;
		uint32_t *figures[] = {&used->stack_bytes, &used->spill_store_bytes,
		                       &used->spill_load_bytes};
		at += length;
		for (size_t i = 0; i < ARRAY_LENGTH(figures); i++) {
			*figures[i] = strtoul(at + (*at != '\0'), NULL, 10);
			at += strcspn(at + 1, ",\n") + (at[0] != '\0');
		}
	}
}

const char *ptx_without_probes(struct arena *arena, const char *ptx)
{
	char *copy = arena_string(arena, ptx);

	for (char *start = copy; (start = strstr(start, PROBE_PREFIX));) {
		while (start > copy && start[-1] != '\n')
			start--;

		/* A probe's name stands in comments and declarations, and heads its body. */
		size_t line = strcspn(start, "\n");
		const char *body_end = strstr(start, "\n}");
		bool has_body = memmem(start, line, ".entry", strlen(".entry")) && body_end &&
		                start[strcspn(start, ";{")] == '{';
		const char *end = has_body ? body_end + strlen("\n}") : start + line;
		memmove(start, end, strlen(end) + 1);
	}
	return copy;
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

void ptx_limit_printing(struct compilation *compilation, struct cuda_build *build)
{
	const char *declaration = find_vprintf(build->ptx);
	const char *rest = declaration ? strchr(declaration, ';') : NULL;
	struct bytes ptx = {0};

	if (!rest)
		return;
	rest++;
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
	build->cubin = (struct span){0};
}
