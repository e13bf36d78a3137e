#include "client/formats/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

char *resolve_path(const char *path)
{
	char *resolved = realpath(path, NULL);

	if (resolved)
		return resolved;

	const char *slash = strrchr(path, '/');
	char *copy = string_copy(path);
	char *folder = realpath(dirname(copy), NULL);
	resolved = folder && !(slash && !slash[1])
	                   ? string_format("%s/%s", folder, slash ? slash + 1 : path)
	                   : string_copy(path);
	free(folder);
	free(copy);
	return resolved;
}

static char *temporary_name(const char *folder)
{
	unsigned long long random = 0;

	if (getrandom(&random, sizeof(random), 0) < 0)
		random = monotonic_ns();
	return string_format("%s/.gpud-%016llx", folder, random);
}

static char *folder_of(const char *path)
{
	char *copy = string_copy(path);
	char *folder = string_copy(dirname(copy));

	free(copy);
	return folder;
}

bool draft_open(struct draft *draft, const char *path, struct error *err)
{
	struct stat old;

	*draft = (struct draft){.fd = -1, .path = resolve_path(path)};
	bool replaces = !stat(draft->path, &old);
	if (replaces && !S_ISREG(old.st_mode))
		return error_set(err, ERR_INVALID,
		                 "it is a folder, a pipe or a device, not a file");
	if (replaces && access(draft->path, W_OK))
		return error_set(err, ERR_INVALID, "cannot write it: %m");

	/* A file without a name vanishes even if we are killed, but NFS has none such. */
	char *folder = folder_of(draft->path);
	draft->fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
	if (draft->fd < 0 && errno == EOPNOTSUPP) {
		draft->temporary = temporary_name(folder);
		draft->fd = open(draft->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
	}
	if (draft->fd < 0)
		error_format(err, ERR_INVALID, "cannot make a file in %s: %m", folder);
	else if (replaces)
		fchmod(draft->fd, old.st_mode & 0777);
	free(folder);
	return draft->fd >= 0;
}

bool draft_finish(struct draft *draft, struct error *err)
{
	bool ok = true;

	if (!draft->temporary) {
		char *folder = folder_of(draft->path);
		char *self = string_format("/proc/self/fd/%d", draft->fd);

		draft->temporary = temporary_name(folder);
		ok = !linkat(AT_FDCWD, self, AT_FDCWD, draft->temporary, AT_SYMLINK_FOLLOW);
		free(self);
		free(folder);
	}
	/* On a network, a full disk may show only now. */
	ok = ok && !close(dup(draft->fd));
	return ok || error_set(err, ERR_INVALID, "cannot write it: %m");
}

bool draft_publish(struct draft *draft, struct error *err)
{
	if (rename(draft->temporary, draft->path))
		return error_set(err, ERR_INVALID, "cannot put it in place: %m");
	free(draft->temporary);
	draft->temporary = NULL;
	return true;
}

void draft_close(struct draft *draft)
{
	if (draft->temporary)
		unlink(draft->temporary);
	if (draft->fd >= 0)
		close(draft->fd);
	free(draft->temporary);
	free(draft->path);
	*draft = (struct draft){.fd = -1};
}
