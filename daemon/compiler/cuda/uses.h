/* Reads from PTX what a kernel does with its textures, surfaces and tensor maps, since their types
 * do not say: a texture's is only an integer. */
#pragma once

#include "daemon/ipc/program.h"

/* Gives each signature its `uses`. Its symbol and parameters must be known. */
void uses_find(const char *ptx, struct arena *arena, struct signature *signatures, size_t count);
