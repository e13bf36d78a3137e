/* The part of `gpuctl inspect` that only a shader has. */
#pragma once

#include <cJSON.h>

/* Lists the kernel's arguments, with their members, and its constants. Nothing for CUDA. */
void show_shader(const cJSON *kernel);
