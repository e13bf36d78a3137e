/* The layers of confine_self(). Each needs no_new_privs to be set. */
#pragma once

#include "daemon/confine/confine.h"

/* Calls `visit` for each file and folder that the role may read, with its real path. */
void readable_paths_visit(enum role role, void (*visit)(const char *path, void *context),
                          void *context);

/* 0 if the kernel has none. */
long landlock_version(void);
bool confine_files(enum role role, const char *folder, struct error *err);

bool confine_calls(enum role role, struct error *err);
