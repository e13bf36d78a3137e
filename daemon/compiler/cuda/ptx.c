#include "daemon/compiler/cuda/ptx.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/compiler/cuda/cubin.h"
#include "daemon/compiler/cuda/probe.h"
#include "daemon/compiler/cuda/tool.h"
#include "daemon/ipc/printed.h"

#define COUNTED_PRINTF "__gpud_printf"

bool ptx_assemble(struct compilation *compilation, struct cuda_build *build)
{
	struct bytes arguments = {0};

	tool_add(&arguments,
	         arena_format(&compilation->arena, "-arch=%s", build_architecture(compilation)));
	tool_add_options(&arguments, &compilation->request.kernel, TO_PTXAS);
	if (compilation->request.inspects)
		tool_add(&arguments, "-v");
	if (strstr(build->ptx, DEVICE_RUNTIME_PREFIX))
		tool_add(&arguments, "--compile-only");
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

const char **ptx_kernels(struct arena *arena, const char *ptx, size_t *count)
{
	struct bytes found = {0};

	for (const char *at = ptx; (at = strstr(at, ".entry "));) {
		at += strlen(".entry ");

		const char *symbol = arena_copy(arena, at, strcspn(at, "( \n"));
		/* A kernel that another one launches may first be declared. */
		if (at[strcspn(at, ";{")] == '{' && kernel_is_listed(symbol))
			bytes_append(&found, &symbol, sizeof(symbol));
	}

	const char **symbols = arena_copy(arena, found.data, found.size);
	*count = found.size / sizeof(*symbols);
	bytes_free(&found);
	return symbols;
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
	char *copy = arena_allocate(arena, strlen(ptx) + 1);
	char *kept = copy;

	for (const char *start; (start = strstr(ptx, PROBE_PREFIX));) {
		while (start > ptx && start[-1] != '\n')
			start--;

		/* A probe's name stands in comments and declarations, and heads its body. */
		const char *end = start + strcspn(start, "\n");
		if (memmem(start, (size_t)(end - start), ".entry", strlen(".entry"))) {
			end = start + strcspn(start, ";{");
			end = *end == '{' && strstr(end, "\n}") ? strstr(end, "\n}") + 1 : end;
			end += *end != '\0';
		}
		kept = mempcpy(kept, ptx, (size_t)(start - ptx));
		ptx = end;
	}
	stpcpy(kept, ptx);
	return copy;
}

void ptx_append_string(struct bytes *out, const char *name, const char *text)
{
	bytes_printf(out, " .global .b8 %s[%zu] = {", name, strlen(text) + 1);
	for (; *text; text++)
		bytes_printf(out, "%d,", *text);
	bytes_append_string(out, "0};");
}

static void append_counted_printf(struct bytes *out)
{
	char *notice =
	        string_format("[the output is cut after %d calls of printf]\n", MAX_PRINTF_CALLS);

	ptx_append_string(out, "$gpud_notice", notice);
	free(notice);
	bytes_printf(out,
	             " .global .align 8 .u64 __gpud_printf_calls;"
	             " .func (.param .b32 result) " COUNTED_PRINTF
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
