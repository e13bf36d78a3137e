/* The APIs that run kernels, and the languages that each takes. */
#pragma once

enum api { API_CUDA, API_VULKAN, API_COUNT, API_ANY = API_COUNT };
enum language {
	LANGUAGE_CUDA,
	LANGUAGE_PTX,
	LANGUAGE_CUBIN,
	LANGUAGE_FATBIN,
	LANGUAGE_GLSL,
	LANGUAGE_SPIRV,
	LANGUAGE_HLSL,
	LANGUAGE_COUNT
};

extern const char *const api_names[API_COUNT];
extern const char *const language_names[LANGUAGE_COUNT];

enum api language_api(enum language language);
