#include "client/lib/formats/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/path.h"
#include "client/lib/formats/access.h"

#define NOT_A_FILE "it is a folder, a pipe or a device, not a file"

static bool is_open_as(int fd, const struct statx *file)
{
	struct stat stream;

	return !fstat(fd, &stream) && stream.st_ino == file->stx_ino &&
	       stream.st_dev == makedev(file->stx_dev_major, file->stx_dev_minor);
}

/* Why a rename over the file would do harm or fail, or NULL. */
static const char *find_obstacle(const struct statx *old)
{
	if (S_ISLNK(old->stx_mode))
		return "it is a link to an open descriptor, or has just become a link; give a "
		       "file's own path";
	if (!S_ISREG(old->stx_mode))
		return NOT_A_FILE;
	if (old->stx_nlink > 1)
		return "it has other hard links, which would keep the old contents; remove it "
		       "first, or give another path";
	if (is_open_as(STDOUT_FILENO, old) || is_open_as(STDERR_FILENO, old))
		return "standard output or standard error goes there too";
	if (old->stx_attributes & STATX_ATTR_APPEND)
		return "it is append-only";
	if (old->stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return "it is a mount point, which cannot be replaced; mount its folder instead";
	return NULL;
}

/* Leaves a mode of 0 if there is no file yet. */
static bool examine_old(const char *path, struct statx *old, struct error *err)
{
	*old = (struct statx){0};
	if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, old))
		return errno == ENOENT || error_set(err, ERR_INVALID, "cannot write it: %m");

	const char *obstacle = find_obstacle(old);
	if (obstacle)
		return error_set(err, ERR_INVALID, "%s", obstacle);
	return !faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) ||
	       error_set(err, ERR_INVALID, "cannot write it: %m");
}

static char *temporary_name(const char *folder)
{
	unsigned long long random = 0;

	if (getrandom(&random, sizeof(random), 0) < 0)
		random = monotonic_ns();
	return string_format("%s/.gpud-%016llx", folder, random);
}

static bool create(struct draft *draft, mode_t mode)
{
	struct stat folder;

	if (stat(draft->folder, &folder))
		return false;
	draft->folder_device = folder.st_dev;
	draft->folder_inode = folder.st_ino;
	/* A file without a name vanishes even if we are killed, but NFS has none such. */
	draft->fd = open(draft->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
	if (draft->fd < 0 && errno == EOPNOTSUPP) {
		draft->temporary = temporary_name(draft->folder);
		draft->fd = open(draft->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
	}
	return draft->fd >= 0;
}

bool draft_open(struct draft *draft, const char *path, struct error *err)
{
	struct statx old;

	*draft = (struct draft){.fd = -1, .path = path_resolve(path)};
	draft->folder = path_folder(draft->path);
	/* The kernel has its say on the links: it refuses loops, and strangers' links in /tmp. */
	if (faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) && errno != ENOENT)
		return error_set(err, ERR_INVALID, "cannot write it: %m");
	if (!*basename(draft->path))
		return error_set(err, ERR_INVALID, NOT_A_FILE);
	if (!examine_old(draft->path, &old, err))
		return false;
	if (!create(draft, old.stx_mode ? 0600 : 0666))
		return error_set(err, ERR_INVALID, "cannot make a file in %s: %m", draft->folder);
	return !old.stx_mode || access_copy(draft->path, &old, draft->fd, err);
}

static bool share_folder(const struct draft *a, const struct draft *b)
{
	return a->folder_device == b->folder_device && a->folder_inode == b->folder_inode;
}

bool draft_collides(const struct draft *a, const struct draft *b)
{
	return share_folder(a, b) && !strcmp(basename(a->path), basename(b->path));
}

static bool give_name(struct draft *draft)
{
	char *self = string_format("/proc/self/fd/%d", draft->fd);

	draft->temporary = temporary_name(draft->folder);
	bool ok = !linkat(AT_FDCWD, self, AT_FDCWD, draft->temporary, AT_SYMLINK_FOLLOW);
	free(self);
	return ok;
}

bool draft_finish(struct draft *draft, struct error *err)
{
	struct statx old;

	if (!examine_old(draft->path, &old, err) ||
	    (old.stx_mode && !access_copy(draft->path, &old, draft->fd, err)))
		return false;
	return (!fsync(draft->fd) && (draft->temporary || give_name(draft))) ||
	       error_set(err, ERR_INVALID, "cannot write it: %m");
}

bool draft_publish(struct draft *draft, struct error *err)
{
	if (rename(draft->temporary, draft->path))
		return error_set(err, ERR_INVALID, "cannot put it in place: %m");
	free(draft->temporary);
	draft->temporary = NULL;
	return true;
}

bool draft_sync_folder(const struct draft *draft, const struct draft *synced, struct error *err)
{
	if (synced && share_folder(draft, synced))
		return true;

	/* A drop box cannot be opened, and some file systems cannot sync a folder. */
	int fd = open(draft->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool ok = (fd >= 0 && !fsync(fd)) || errno == EACCES || errno == EINVAL ||
	          error_set(err, ERR_INVALID, "cannot sync its folder: %m");
	if (fd >= 0)
		close(fd);
	return ok;
}

void draft_close(struct draft *draft)
{
	if (draft->temporary)
		unlink(draft->temporary);
	if (draft->fd >= 0)
		close(draft->fd);
	free(draft->temporary);
	free(draft->folder);
	free(draft->path);
	*draft = (struct draft){.fd = -1};
}
