#include "base/path.h"

#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/base.h"

enum { MAX_LINKS = 40 }; /* as in the kernel */

char *path_folder(const char *path)
{
	int length = (int)(basename(path) - path);

	return length ? string_format("%.*s", MAX(length - 1, 1), path) : string_copy(".");
}

static char *resolve_folder(const char *path)
{
	char *written = path_folder(path);
	char *folder = realpath(written, NULL);
	char *resolved =
	        folder ? string_format("%s/%s", strcmp(folder, "/") ? folder : "", basename(path))
	               : string_copy(path);

	free(folder);
	free(written);
	return resolved;
}

/* Where a link leads, or NULL. One in /proc is not followed: it stands for an open file, and its
 * text only tells what that was once called. */
static char *follow_link(const char *path)
{
	char target[PATH_MAX] = "";
	struct statfs system;
	char *next = NULL;

	if (readlink(path, target, sizeof(target) - 1) < 0)
		return NULL;
	char *folder = path_folder(path);
	if (statfs(folder, &system) || system.f_type != PROC_SUPER_MAGIC)
		next = *target == '/' ? string_copy(target)
		                      : string_format("%s/%s", folder, target);
	free(folder);
	return next;
}

char *path_resolve(const char *path)
{
	char *resolved = resolve_folder(path);
	char *target;

	for (int links = 0; links < MAX_LINKS && (target = follow_link(resolved)); links++) {
		free(resolved);
		resolved = resolve_folder(target);
		free(target);
	}
	return resolved;
}
