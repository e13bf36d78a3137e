#include <spirv-tools/libspirv.h>

#include "daemon/compiler/vulkan/reflect.h"

/* Drivers check nothing, and run an invalid module to a wrong result. */
static bool validate(struct compilation *compilation, struct span binary)
{
	spv_context context = spvContextCreate(
	        compilation->request.target >= 13 ? SPV_ENV_VULKAN_1_3 : SPV_ENV_VULKAN_1_2);
	spv_validator_options options = spvValidatorOptionsCreate();
	spv_const_binary_t words = {binary.data, binary.size / sizeof(uint32_t)};
	spv_diagnostic diagnostic = NULL;

	spvValidatorOptionsSetScalarBlockLayout(options, true);
	spvValidatorOptionsSetAllowLocalSizeId(options, true);
	bool ok = spvValidateWithOptions(context, options, &words, &diagnostic) == SPV_SUCCESS;
	if (!ok) {
		const char *reason = diagnostic ? diagnostic->error : "";

		bytes_printf(&compilation->log, "%s\n", reason);
		error_format(&compilation->err, ERR_COMPILE, "the SPIR-V is invalid: %.*s",
		             (int)strcspn(reason, "\n"), reason);
	}
	spvDiagnosticDestroy(diagnostic);
	spvValidatorOptionsDestroy(options);
	spvContextDestroy(context);
	return ok;
}

bool adopt_spirv(struct compilation *compilation, const char *entry, struct span binary)
{
	struct arena *arena = &compilation->arena;
	struct signature *signature = ARENA_NEW(arena, struct signature, 1);
	uint32_t *words = arena_copy(arena, binary.data, binary.size);
	struct spirv_module module;

	binary.data = words;
	if (binary.size % sizeof(uint32_t) || binary.size < sizeof(uint32_t) ||
	    *words != SpvMagicNumber)
		return error_set(&compilation->err, ERR_COMPILE,
		                 "this is not SPIR-V, or it is cut short; make some with `glslc`");
	if (!validate(compilation, binary))
		return false;
	module_index(&module, binary, arena);
	compilation->program =
	        (struct program){.binary = binary, .entries = signature, .n_entries = 1};
	return specialize(&module, &compilation->request.kernel, &compilation->err) &&
	       reflect(&module, entry, signature, &compilation->err);
}

bool compile_spirv(struct compilation *compilation)
{
	const struct compile_request *request = &compilation->request;

	return adopt_spirv(compilation, request->entries[0], request->kernel.code);
}
