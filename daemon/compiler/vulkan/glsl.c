#include <shaderc/shaderc.h>

#include "daemon/compiler/vulkan/reflect.h"

static void add_macro(shaderc_compile_options_t options, const char *name, const char *value)
{
	shaderc_compile_options_add_macro_definition(options, name, strlen(name), value,
	                                             strlen(value));
}

/* Nothing is optimised: the driver does that, and the names and unused bindings must stay. */
static shaderc_compile_options_t make_options(const struct compile_request *request)
{
	const struct kernel_spec *kernel = &request->kernel;
	shaderc_compile_options_t options = shaderc_compile_options_initialize();

	shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan,
	                                       shaderc_env_version_vulkan_1_2);
	for (size_t i = 0; i < kernel->n_defines; i++)
		add_macro(options, kernel->defines[i].name, kernel->defines[i].value);
	/* GLSL knows no entry point but main. */
	if (strcmp(request->entries[0], "main") != 0)
		add_macro(options, request->entries[0], "main");
	return options;
}

bool compile_glsl(struct compilation *compilation)
{
	static shaderc_compiler_t compiler; /* kept, since its first use takes 100 ms */
	const struct kernel_spec *kernel = &compilation->request.kernel;
	shaderc_compile_options_t options = make_options(&compilation->request);
	bool ok;

	if (!compiler)
		compiler = shaderc_compiler_initialize();
	shaderc_compilation_result_t result =
	        shaderc_compile_into_spv(compiler, kernel->code.data, kernel->code.size,
	                                 shaderc_compute_shader, kernel->filename, "main", options);
	bytes_append_string(&compilation->log, shaderc_result_get_error_message(result));
	if (shaderc_result_get_compilation_status(result) == shaderc_compilation_status_success)
		ok = adopt_spirv(compilation, "main",
		                 (struct span){shaderc_result_get_bytes(result),
		                               shaderc_result_get_length(result)});
	else
		ok = compilation_fail_with_log(compilation);
	shaderc_result_release(result);
	shaderc_compile_options_release(options);
	return ok;
}
