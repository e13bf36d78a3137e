/* Runs shaderc, on GLSL or HLSL. */
#include <ctype.h>
#include <shaderc/shaderc.h>

#include "daemon/compiler/source.h"
#include "daemon/compiler/vulkan/shader.h"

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

static void apply_option(shaderc_compile_options_t options, const char *text, bool may_be_v13)
{
	if (!strcmp(text, "-Werror"))
		shaderc_compile_options_set_warnings_as_errors(options);
	else if (!strcmp(text, "--disable-warnings"))
		shaderc_compile_options_set_suppress_warnings(options);
	else if (!strcmp(text, "-fhlsl-16bit-types"))
		shaderc_compile_options_set_hlsl_16bit_types(options, true);
	else if (!strcmp(text, "--target-env=vulkan1.3") && may_be_v13)
		shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan,
		                                       shaderc_env_version_vulkan_1_3);
}

/* Nothing is optimised: the driver does that, and the names and unused bindings must stay. */
static shaderc_compile_options_t make_options(struct compilation *compilation)
{
	const struct compile_request *request = &compilation->request;
	const struct kernel_spec *kernel = &request->kernel;
	shaderc_compile_options_t options = shaderc_compile_options_initialize();
	bool is_hlsl = kernel->language == LANGUAGE_HLSL;

	shaderc_compile_options_set_source_language(
	        options, is_hlsl ? shaderc_source_language_hlsl : shaderc_source_language_glsl);
	/* For later versions, shaderc makes invalid code of some of HLSL's buffers. */
	shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan,
	                                       is_hlsl ? shaderc_env_version_vulkan_1_1
	                                               : shaderc_env_version_vulkan_1_2);
	shaderc_compile_options_set_include_callbacks(options, find_header, keep_header,
	                                              compilation);
	for (size_t i = 0; i < kernel->n_options; i++)
		apply_option(options, kernel->options[i].text, request->target >= 13 && !is_hlsl);
	for (size_t i = 0; i < kernel->n_defines; i++)
		add_macro(options, kernel->defines[i].name, kernel->defines[i].value);
	/* GLSL knows no entry point but main. */
	if (!is_hlsl && strcmp(request->entries[0], "main") != 0)
		add_macro(options, request->entries[0], "main");
	return options;
}

static bool run(struct compilation *compilation, __typeof__(shaderc_compile_into_spv) *stage,
                const char *code, const char *entry, struct span *output)
{
	static shaderc_compiler_t compiler; /* kept, since its first use takes 100 ms */

	if (!compiler)
		compiler = shaderc_compiler_initialize();

	shaderc_compile_options_t options = make_options(compilation);
	shaderc_compilation_result_t result =
	        stage(compiler, code, strlen(code), shaderc_compute_shader,
	              compilation->request.kernel.filename, entry, options);
	bool ok =
	        shaderc_result_get_compilation_status(result) == shaderc_compilation_status_success;

	bytes_append_string(&compilation->log, shaderc_result_get_error_message(result));
	output->size = shaderc_result_get_length(result);
	output->data =
	        arena_copy(&compilation->arena, shaderc_result_get_bytes(result), output->size);
	shaderc_result_release(result);
	shaderc_compile_options_release(options);
	return ok || compilation_fail_with_log(compilation);
}

const char *shader_preprocess(struct compilation *compilation)
{
	struct span text;

	return run(compilation, shaderc_compile_into_preprocessed_text,
	           compilation->request.kernel.code.data, "main", &text)
	               ? text.data
	               : NULL;
}

/* In a string, shaderc turns what follows a byte over 127 into 0xff, up to the end of its word. */
static bool check_strings(struct span binary, struct error *err)
{
	SPIRV_FOREACH (binary, words) {
		const char *text = (const char *)(words + 2);
		size_t size = (spirv_length(words) - 2) * sizeof(*words);
		char shown[64] = "";

		if (spirv_op(words) != SpvOpString || !memchr(text, 0xff, size))
			continue;
		for (size_t i = 0; i < MIN(size, sizeof(shown) - 1) && text[i]; i++)
			shown[i] = isprint((unsigned char)text[i]) ? text[i] : '?';
		return error_set(err, ERR_COMPILE,
		                 "the string \"%s\" is not ASCII, and shaderc takes no other",
		                 shown);
	}
	return true;
}

bool shader_translate(struct compilation *compilation, const char *code, const char *entry,
                      struct span *binary)
{
	return run(compilation, shaderc_compile_into_spv, code, entry, binary) &&
	       check_strings(*binary, &compilation->err);
}

bool compile_glsl(struct compilation *compilation)
{
	struct shader shader = {.entry = "main"};
	struct span binary;

	return source_prepare(compilation) &&
	       shader_translate(compilation, compilation->request.kernel.code.data, shader.entry,
	                        &binary) &&
	       shader_read(compilation, binary, &shader.module) &&
	       shader_finish(compilation, &shader);
}
