#include "daemon/compiler/vulkan/image.h"

#include "daemon/compiler/vulkan/types.h"

#define FORMATS(name, dtype)                                                         \
	[SpvImageFormatR##name] = {dtype, 1}, [SpvImageFormatRg##name] = {dtype, 2}, \
	[SpvImageFormatRgba##name] = {dtype, 4}

static const struct {
	enum dtype dtype;
	uint32_t channels;
} formats[] = {
        FORMATS(32f, DTYPE_FLOAT32), FORMATS(16f, DTYPE_FLOAT16), FORMATS(8, DTYPE_UINT8),
        FORMATS(16, DTYPE_UINT16),   FORMATS(8Snorm, DTYPE_INT8), FORMATS(16Snorm, DTYPE_INT16),
        FORMATS(8i, DTYPE_INT8),     FORMATS(16i, DTYPE_INT16),   FORMATS(32i, DTYPE_INT32),
        FORMATS(8ui, DTYPE_UINT8),   FORMATS(16ui, DTYPE_UINT16), FORMATS(32ui, DTYPE_UINT32),
};

static const struct {
	const char *name;
	uint32_t rank;
} dimensions[] = {
        [SpvDim1D] = {"1D", 1},     [SpvDim2D] = {"2D", 2},         [SpvDim3D] = {"3D", 3},
        [SpvDimCube] = {"Cube", 3}, [SpvDimBuffer] = {"Buffer", 1},
};

static enum parameter_kind kind_of(const uint32_t *type, bool has_sampler)
{
	bool is_storage = type[IMAGE_SAMPLED] == 2;

	if (type[IMAGE_DIM] == SpvDimBuffer)
		return is_storage ? PARAMETER_STORAGE_TEXELS : PARAMETER_UNIFORM_TEXELS;
	if (is_storage)
		return PARAMETER_STORAGE_IMAGE;
	return has_sampler ? PARAMETER_COMBINED_IMAGE : PARAMETER_SAMPLED_IMAGE;
}

/* Such as GLSL's "usampler2DArray", or HLSL's "RWTexture2D". */
static void print_type(const struct spirv_module *module, const uint32_t *type, bool has_sampler,
                       struct bytes *out)
{
	enum dtype seen = scalar_dtype(module->definitions[type[IMAGE_CHANNEL]]);
	const char *noun = has_sampler ? "sampler" : "texture";
	bool is_storage = type[IMAGE_SAMPLED] == 2;

	if (module->is_hlsl) {
		bytes_append_string(out, is_storage ? "RW" : "");
		noun = has_sampler ? "Sampler" : "Texture";
		bytes_append_string(out, type[IMAGE_DIM] == SpvDimBuffer ? "" : noun);
	} else {
		bytes_append_string(out, seen == DTYPE_INT32    ? "i"
		                         : seen == DTYPE_UINT32 ? "u"
		                                                : "");
		bytes_append_string(out, is_storage ? "image" : noun);
	}
	bytes_printf(out, "%s%s", dimensions[type[IMAGE_DIM]].name,
	             type[IMAGE_ARRAYED] ? "Array" : "");
}

const char *image_describe(const struct spirv_module *module, const uint32_t *type,
                           struct parameter *parameter, struct bytes *type_name)
{
	bool has_sampler = spirv_op(type) == SpvOpTypeSampledImage;

	if (spirv_op(type) == SpvOpTypeSampler) {
		parameter->kind = PARAMETER_SAMPLER;
		bytes_append_string(type_name, module->is_hlsl ? "SamplerState" : "sampler");
		return NULL;
	}
	if (has_sampler)
		type = module->definitions[type[2]];
	if (spirv_op(type) != SpvOpTypeImage)
		return "of a kind of resource";

	uint32_t dim = type[IMAGE_DIM];
	uint32_t format = type[IMAGE_FORMAT];
	bool is_layered = type[IMAGE_ARRAYED];
	if (dim >= ARRAY_LENGTH(dimensions) || !dimensions[dim].name || type[IMAGE_MULTISAMPLED] ||
	    (is_layered && (dim == SpvDim3D || dim == SpvDimBuffer)))
		return "a multisampled image, or one of a kind";
	if (format && (format >= ARRAY_LENGTH(formats) || !formats[format].channels))
		return "an image of a packed or 64-bit format";

	enum dtype seen = scalar_dtype(module->definitions[type[IMAGE_CHANNEL]]);
	parameter->kind = kind_of(type, has_sampler);
	parameter->image = (struct image_type){
	        .rank = dimensions[dim].rank + (is_layered && dim != SpvDimCube),
	        .is_layered = is_layered,
	        .is_cube = dim == SpvDimCube,
	        .is_integer = dtype_class(seen) != DTYPE_CLASS_FLOAT,
	        .dtype = format ? formats[format].dtype : seen,
	        .channels = formats[format].channels,
	};
	print_type(module, type, has_sampler, type_name);
	return NULL;
}
