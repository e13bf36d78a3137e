#include <spirv-tools/libspirv.h>

#include "daemon/compiler/vulkan/shader.h"

static const struct {
	const char *name;
	uint32_t number;
} recent_capabilities[] = {
#define CAPABILITY(name, number, ...) {#name, number},
        SPIRV_RECENT_CAPABILITIES(CAPABILITY)
#undef CAPABILITY
};

static const char *find_recent_capability(struct span binary)
{
	SPIRV_FOREACH (binary, words) {
		if (spirv_op(words) != SpvOpCapability || spirv_length(words) != 2)
			break;
		for (size_t i = 0; i < ARRAY_LENGTH(recent_capabilities); i++)
			if (recent_capabilities[i].number == words[1])
				return recent_capabilities[i].name;
	}
	return NULL;
}

/* The validator cannot read past a capability that is newer than itself. If gpud knows that one,
 * the module is taken as it is. */
static bool judge(struct compilation *compilation, struct span binary, const char *reason)
{
	static const char unknown[] = "Invalid capability operand: ";
	const char *recent = find_recent_capability(binary);
	int length = (int)strcspn(reason, "\n");
	bool is_too_new = !strncmp(reason, unknown, strlen(unknown));

	if (recent && (is_too_new || strstr(reason, "is not allowed by Vulkan") ||
	               strstr(reason, "of Capability: operand"))) {
		bytes_printf(
		        &compilation->log,
		        "%s: warning: it was not validated, since SPIRV-Tools %s is too old for "
		        "its capability %s\n",
		        compilation->request.kernel.filename, spvSoftwareVersionString(), recent);
		return true;
	}
	if (is_too_new)
		return error_set(&compilation->err, ERR_UNSUPPORTED,
		                 "the shader needs SPIR-V's capability number %s, which gpud does "
		                 "not enable",
		                 reason + strlen(unknown));
	bytes_printf(&compilation->log, "%s\n", reason);
	return error_set(&compilation->err, ERR_COMPILE, "the SPIR-V is invalid: %.*s", length,
	                 reason);
}

/* One recent execution mode needs no capability, and the rest is valid with it or without it. */
static void copy_for_validator(struct span binary, struct bytes *out)
{
	bytes_append(out, binary.data, SPIRV_HEADER_WORDS * sizeof(uint32_t));
	SPIRV_FOREACH (binary, words)
		if (!spirv_asks_to_reconverge(words))
			spirv_copy(out, words);
}

/* Drivers check nothing, and run an invalid module to a wrong result. */
static bool validate(struct compilation *compilation, struct span binary)
{
	spv_context context = spvContextCreate(
	        compilation->request.target >= 13 ? SPV_ENV_VULKAN_1_3 : SPV_ENV_VULKAN_1_2);
	spv_validator_options options = spvValidatorOptionsCreate();
	spv_diagnostic diagnostic = NULL;
	struct bytes copy = {0};

	copy_for_validator(binary, &copy);
	spv_const_binary_t words = {(const uint32_t *)copy.data, copy.size / sizeof(uint32_t)};
	spvValidatorOptionsSetScalarBlockLayout(options, true);
	spvValidatorOptionsSetAllowLocalSizeId(options, true);
	bool ok = spvValidateWithOptions(context, options, &words, &diagnostic) == SPV_SUCCESS ||
	          judge(compilation, binary, diagnostic ? diagnostic->error : "");

	bytes_free(&copy);
	spvDiagnosticDestroy(diagnostic);
	spvValidatorOptionsDestroy(options);
	spvContextDestroy(context);
	return ok;
}

bool shader_read(struct compilation *compilation, struct span binary, struct spirv_module *module)
{
	struct arena *arena = &compilation->arena;
	struct bytes stripped = {0};

	binary.data = arena_copy(arena, binary.data, binary.size); /* which aligns it */
	if (binary.size % sizeof(uint32_t) || binary.size < sizeof(uint32_t) ||
	    *(const uint32_t *)binary.data != SpvMagicNumber)
		return error_set(&compilation->err, ERR_COMPILE,
		                 "this is not SPIR-V, or it is cut short; make some with `glslc`");
	if (!spirv_strip(binary, &stripped))
		return error_set(&compilation->err, ERR_COMPILE,
		                 "the SPIR-V is invalid: it is cut short or damaged");
	binary = (struct span){arena_copy(arena, stripped.data, stripped.size), stripped.size};
	bytes_free(&stripped);
	if (!validate(compilation, binary))
		return false;
	module_index(module, binary, arena);
	return true;
}

bool shader_finish(struct compilation *compilation, const struct shader *shader)
{
	struct signature *signature = ARENA_NEW(&compilation->arena, struct signature, 1);
	struct error *err = &compilation->err;

	compilation->program = (struct program){
	        .binary = shader->module.binary, .entries = signature, .n_entries = 1};
	return specialize(shader, &compilation->request.kernel, signature, err) &&
	       reflect(shader, signature, err) &&
	       rewrite_printing(&shader->module, &compilation->program, err);
}

bool compile_spirv(struct compilation *compilation)
{
	struct shader shader = {.entry = compilation->request.entries[0]};

	return shader_read(compilation, compilation->request.kernel.code, &shader.module) &&
	       shader_finish(compilation, &shader);
}
