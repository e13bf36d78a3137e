#include "protocol/api.h"

const char *const api_names[API_COUNT] = {[API_CUDA] = "cuda", [API_VULKAN] = "vulkan"};

const char *const language_names[LANGUAGE_COUNT] = {
        [LANGUAGE_CUDA] = "cuda",     [LANGUAGE_PTX] = "ptx",   [LANGUAGE_CUBIN] = "cubin",
        [LANGUAGE_FATBIN] = "fatbin", [LANGUAGE_GLSL] = "glsl", [LANGUAGE_SPIRV] = "spirv",
        [LANGUAGE_HLSL] = "hlsl",
};

enum api language_api(enum language language)
{
	return language == LANGUAGE_GLSL || language == LANGUAGE_HLSL || language == LANGUAGE_SPIRV
	               ? API_VULKAN
	               : API_CUDA;
}
