/* The part of `inspect`'s result that only a shader has. */
#pragma once

#include <cJSON.h>

#include "daemon/ipc/program.h"

/* Adds `constants` to a kernel's description, and more to each of its `parameters`. */
void inspect_shader(cJSON *kernel, const struct signature *signature);
