#include "daemon/compiler/cuda/launches.h"

#include <stdlib.h>
#include <unistd.h>

#include "daemon/compiler/cuda/ptx.h"
#include "daemon/compiler/cuda/tool.h"
#include "daemon/ipc/toolkit.h"

#define FAIL "__gpud_launch_failed"

/* Only the first thread asserts, since a flood of messages would leave none. */
static void append_failure(struct bytes *out)
{
	ptx_append_string(out, "$gpud_failure",
	                  "a kernel could not launch another: check its grid and block, and that "
	                  "fewer than 2048 launches are pending");
	ptx_append_string(out, "$gpud_place", "<<<>>>");
	bytes_append_string(
	        out, " .extern .func __assertfail(.param .b64 message, .param .b64 file,"
	             " .param .b32 line, .param .b64 function, .param .b64 width);"
	             " .global .align 4 .u32 $gpud_has_failed;"
	             " .func " FAIL "() { .reg .b64 text, place; .reg .b32 old; .reg .pred later;"
	             " atom.global.exch.b32 old, [$gpud_has_failed], 1; setp.ne.b32 later, old, 0; "
	             "@later ret;"
	             " cvta.global.u64 text, $gpud_failure; cvta.global.u64 place, $gpud_place;"
	             " { .param .b64 message; .param .b64 file; .param .b32 line;"
	             " .param .b64 function; .param .b64 width;"
	             " st.param.b64 [message], text; st.param.b64 [file], place;"
	             " st.param.b32 [line], 0; st.param.b64 [function], place;"
	             " st.param.b64 [width], 1;"
	             " call __assertfail, (message, file, line, function, width); } ret; }");
}

/* `call` is the function's name in a call. Appends the code from `rest` to the load of the result,
 * and then its check. Returns the new rest. */
static const char *append_checked(struct bytes *out, const char *rest, const char *call,
                                  const char *test)
{
	const char *load = call + strcspn(call, ";");

	load += strspn(load, "; \t\r\n");
	const char *end =
	        strncmp(load, "ld.param.", strlen("ld.param.")) ? NULL : strchr(load, ';');
	if (!end)
		return rest;

	const char *result = load + strcspn(load, " \t");
	bytes_append(out, rest, (size_t)(end + 1 - rest));
	bytes_printf(out, " { .reg .pred failed; setp.%s failed,%.*s, 0; @failed call " FAIL "; }",
	             test, (int)strcspn(result, ","), result);
	return end + 1;
}

void launches_check(struct compilation *compilation, struct cuda_build *build)
{
	const char *rest = strstr(build->ptx, ".address_size 64");
	struct bytes ptx = {0};

	if (!rest || !strstr(rest, DEVICE_RUNTIME_PREFIX "LaunchDevice") ||
	    strstr(rest, DEVICE_RUNTIME_PREFIX "GetLastError") ||
	    strstr(rest, DEVICE_RUNTIME_PREFIX "PeekAtLastError"))
		return;
	rest += strlen(".address_size 64");
	/* No line is added, so that the assembler's line numbers still hold. */
	bytes_append(&ptx, build->ptx, (size_t)(rest - build->ptx));
	append_failure(&ptx);
	/* <<<>>> gets a buffer for the arguments, and launches unless that is null. */
	for (const char *at = rest; (at = strstr(at, DEVICE_RUNTIME_PREFIX)); at = MAX(at, rest)) {
		at += strlen(DEVICE_RUNTIME_PREFIX);
		if (!strncmp(at, "GetParameterBufferV2", strlen("GetParameterBufferV2")))
			rest = append_checked(&ptx, rest, at, "eq.b64");
		else if (!strncmp(at, "LaunchDeviceV2", strlen("LaunchDeviceV2")))
			rest = append_checked(&ptx, rest, at, "ne.b32");
	}
	bytes_append_string(&ptx, rest);
	build->ptx = arena_string(&compilation->arena, ptx.data);
	bytes_free(&ptx);
}

bool launches_link(struct compilation *compilation, const struct cubin *relocatable,
                   struct span *linked)
{
	char *runtime = toolkit_find(TOOLKIT_DEVICE_RUNTIME, &compilation->err);
	struct bytes arguments = {0};

	tool_add(&arguments,
	         arena_format(&compilation->arena, "-arch=sm_%u%s", cubin_target(relocatable),
	                      cubin_is_specific(relocatable) ? "a" : ""));
	tool_add(&arguments, "-o=linked.cubin");
	tool_add(&arguments, "object.cubin");
	tool_add(&arguments, runtime);
	bool ok = runtime && tool_write(compilation, "object.cubin", relocatable->image) &&
	          tool_run(compilation, "nvlink", &arguments) &&
	          tool_read(compilation, "linked.cubin", linked);

	unlink(tool_path(compilation, "object.cubin"));
	bytes_free(&arguments);
	free(runtime);
	return ok;
}
