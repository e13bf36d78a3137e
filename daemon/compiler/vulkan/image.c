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

const char *image_describe(const struct spirv_module *module, const uint32_t *type,
                           struct image_type *image)
{
	enum { CHANNEL = 2, DIM, DEPTH, ARRAYED, MULTISAMPLED, SAMPLED, FORMAT, IS_STORAGE = 2 };

	if (spirv_op(type) == SpvOpTypeSampler || spirv_op(type) == SpvOpTypeSampledImage)
		return "a sampler";
	if (spirv_op(type) != SpvOpTypeImage)
		return "of a kind of resource";
	if (type[DIM] == SpvDimBuffer)
		return "a texel buffer";
	if (type[SAMPLED] != IS_STORAGE)
		return "a sampled texture";
	if (type[DIM] > SpvDim3D || type[MULTISAMPLED] || (type[ARRAYED] && type[DIM] != SpvDim2D))
		return "a cube, multisampled or layered 1D image";

	enum dtype seen = scalar_dtype(module->definitions[type[CHANNEL]]);
	*image = (struct image_type){type[DIM] + 1 + type[ARRAYED], type[ARRAYED],
	                             seen != DTYPE_FLOAT32, seen, 0};
	if (type[FORMAT] == SpvImageFormatUnknown)
		return NULL;
	if (type[FORMAT] >= ARRAY_LENGTH(formats) || !formats[type[FORMAT]].channels)
		return "an image of a packed or 64-bit format";
	image->dtype = formats[type[FORMAT]].dtype;
	image->channels = formats[type[FORMAT]].channels;
	return NULL;
}
