#include "daemon/runner/vulkan/float_controls.h"

#include "daemon/ipc/spirv.h"

/* In the order of their numbers in SPIR-V. */
enum mode { PRESERVE, FLUSH, SPECIAL_VALUES, ROUND_TO_EVEN, ROUND_TO_ZERO, N_MODES };

static const char *const mode_names[N_MODES] = {"DenormPreserve", "DenormFlushToZero",
                                                "SignedZeroInfNanPreserve", "RoundingModeRTE",
                                                "RoundingModeRTZ"};

/* The widths are powers of two, so a set of them is their sum. */
enum { NARROWEST = 16, WIDEST = 64, ALL_WIDTHS = 16 | 32 | 64 };

#define WIDTHS(device, mode)                                                       \
	(((device)->mode##Float16 ? 16 : 0) | ((device)->mode##Float32 ? 32 : 0) | \
	 ((device)->mode##Float64 ? 64 : 0))

/* The widths that the device can only set together with one of these. */
static uint32_t tied_to(uint32_t widths, VkShaderFloatControlsIndependence independence)
{
	uint32_t tied = independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL    ? 0
	                : independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE ? ALL_WIDTHS
	                                                                             : 16 | 64;

	return widths & tied ? widths | tied : widths;
}

static bool check_apart(const uint32_t declared[N_MODES], enum mode a, enum mode b,
                        VkShaderFloatControlsIndependence independence, struct error *err)
{
	return !(tied_to(declared[a], independence) & declared[b]) ||
	       error_set(err, ERR_UNSUPPORTED,
	                 "the shader needs both %s and %s, for widths of float that this device "
	                 "cannot set separately",
	                 mode_names[a], mode_names[b]);
}

/* Fills in the widths for which the entry point declares each mode. */
static bool read_modes(struct span spirv, uint32_t function, const uint32_t supported[N_MODES],
                       uint32_t declared[N_MODES], struct error *err)
{
	SPIRV_FOREACH (spirv, words) {
		if (spirv_op(words) != SpvOpExecutionMode || words[1] != function)
			continue;
		uint32_t mode = words[2] - SpvExecutionModeDenormPreserve;
		if (mode >= N_MODES)
			continue;
		uint32_t width = words[3];
		if (!powerof2(width) || !(supported[mode] & width))
			return error_set(err, ERR_UNSUPPORTED,
			                 "the shader needs %s for float%u, which this device lacks",
			                 mode_names[mode], width);
		declared[mode] |= width;
	}
	return true;
}

/* Each addition goes at the end of its section. SPIR-V lets the first two be repeated. */
static void preserve_denormals(struct span spirv, uint32_t function, uint32_t widths,
                               struct bytes *out)
{
	static const char extension[24] = "SPV_KHR_float_controls";
	SpvOp previous = SpvOpNop;

	bytes_append(out, spirv.data, SPIRV_HEADER_WORDS * sizeof(uint32_t));
	SPIRV_FOREACH (spirv, words) {
		SpvOp ended = widths && spirv_op(words) != previous ? previous : SpvOpNop;

		if (ended == SpvOpCapability) {
			SPIRV_EMIT(out, SpvOpCapability, SpvCapabilityDenormPreserve);
			spirv_emit(out, SpvOpExtension, extension, sizeof(extension));
		}
		for (uint32_t width = NARROWEST; ended == SpvOpEntryPoint && width <= WIDEST;
		     width *= 2)
			if (widths & width)
				SPIRV_EMIT(out, SpvOpExecutionMode, function,
				           SpvExecutionModeDenormPreserve, width);
		spirv_copy(out, words);
		previous = spirv_op(words);
	}
}

bool float_controls_apply(const VkPhysicalDeviceFloatControlsProperties *device, struct span spirv,
                          const char *entry, struct bytes *out, struct error *err)
{
	const uint32_t supported[N_MODES] = {
	        [PRESERVE] = WIDTHS(device, shaderDenormPreserve),
	        [FLUSH] = WIDTHS(device, shaderDenormFlushToZero),
	        [SPECIAL_VALUES] = WIDTHS(device, shaderSignedZeroInfNanPreserve),
	        [ROUND_TO_EVEN] = WIDTHS(device, shaderRoundingModeRTE),
	        [ROUND_TO_ZERO] = WIDTHS(device, shaderRoundingModeRTZ),
	};
	const uint32_t *entry_point = spirv_entry_point(spirv, entry);
	uint32_t declared[N_MODES] = {0};

	if (!entry_point)
		return error_set(err, ERR_INTERNAL, "the shader has lost its entry point");
	if (!read_modes(spirv, entry_point[2], supported, declared, err) ||
	    !check_apart(declared, PRESERVE, FLUSH, device->denormBehaviorIndependence, err) ||
	    !check_apart(declared, ROUND_TO_EVEN, ROUND_TO_ZERO, device->roundingModeIndependence,
	                 err))
		return false;

	uint32_t excluded = tied_to(declared[FLUSH] | (ALL_WIDTHS & ~supported[PRESERVE]),
	                            device->denormBehaviorIndependence);
	preserve_denormals(spirv, entry_point[2], ALL_WIDTHS & ~excluded & ~declared[PRESERVE],
	                   out);
	return true;
}
