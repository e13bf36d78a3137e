#include <shaderc/shaderc.h>

#include "daemon/compiler/source.h"
#include "daemon/compiler/vulkan/reflect.h"

static void add_macro(shaderc_compile_options_t options, const char *name, const char *value)
{
	shaderc_compile_options_add_macro_definition(options, name, strlen(name), value,
	                                             strlen(value));
}

static shaderc_include_result *find_header(void *context, const char *name, UNUSED int type,
                                           UNUSED const char *includer, size_t depth)
{
	enum { MAX_DEPTH = 64 };
	struct compilation *compilation = context;
	const struct kernel_spec *kernel = &compilation->request.kernel;
	struct header found = {"", depth > MAX_DEPTH ? "includes nest too deeply"
	                                             : "it is not among the kernel's `headers`"};

	for (size_t i = 0; depth <= MAX_DEPTH && i < kernel->n_headers; i++)
		if (!strcmp(kernel->headers[i].name, name))
			found = kernel->headers[i];

	shaderc_include_result result = {found.name, strlen(found.name), found.text,
	                                 strlen(found.text), NULL};
	return arena_copy(&compilation->arena, &result, sizeof(result));
}

static void keep_header(UNUSED void *context, UNUSED shaderc_include_result *header)
{
}

static void apply_option(shaderc_compile_options_t options, const char *text, uint32_t target)
{
	if (!strcmp(text, "-Werror"))
		shaderc_compile_options_set_warnings_as_errors(options);
	else if (!strcmp(text, "--disable-warnings"))
		shaderc_compile_options_set_suppress_warnings(options);
	else if (!strcmp(text, "--target-env=vulkan1.3") && target >= 13)
		shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan,
		                                       shaderc_env_version_vulkan_1_3);
}

/* Nothing is optimised: the driver does that, and the names and unused bindings must stay. */
static shaderc_compile_options_t make_options(struct compilation *compilation)
{
	const struct compile_request *request = &compilation->request;
	const struct kernel_spec *kernel = &request->kernel;
	shaderc_compile_options_t options = shaderc_compile_options_initialize();

	shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan,
	                                       shaderc_env_version_vulkan_1_2);
	shaderc_compile_options_set_include_callbacks(options, find_header, keep_header,
	                                              compilation);
	for (size_t i = 0; i < kernel->n_options; i++)
		apply_option(options, kernel->options[i].text, request->target);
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
	bool ok;

	if (!source_prepare(compilation))
		return false;
	if (!compiler)
		compiler = shaderc_compiler_initialize();

	shaderc_compile_options_t options = make_options(compilation);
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
