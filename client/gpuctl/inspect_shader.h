/* How `gpuctl inspect` shows a shader, and the members of any struct. */
#pragma once

#include <cJSON.h>

/* One line for each, with its own members further in. */
void show_members(const cJSON *owner, int indent);
/* Lists the kernel's arguments, with their members, and its constants. Nothing for CUDA. */
void show_shader(const cJSON *kernel);
