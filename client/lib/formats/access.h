/* Who may use a file: its owner, its group, its mode, and its ACL and other extended attributes. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

/* Makes the open file the same in all of these as the one at `path`, whose status is `old`. */
bool access_copy(const char *path, const struct statx *old, int fd, struct error *err);
