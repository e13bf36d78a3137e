#include "client/lib/formats/access.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

struct attributes {
	char names[XATTR_LIST_MAX];
	char wanted[XATTR_SIZE_MAX];
	char present[XATTR_SIZE_MAX];
};

/* These vouch for the old contents, and a write in place would not keep them either. */
static bool is_of_contents(const char *name)
{
	return !strcmp(name, "security.capability") || !strcmp(name, "security.ima") ||
	       !strcmp(name, "security.evm");
}

/* What is right already is left alone, since to set a security label takes a privilege. */
static bool match_attribute(const char *path, int fd, const char *name, struct attributes *room)
{
	ssize_t size = lgetxattr(path, name, room->wanted, sizeof(room->wanted));

	if (size < 0)
		return errno == ENODATA && !fremovexattr(fd, name);
	return (fgetxattr(fd, name, room->present, sizeof(room->present)) == size &&
	        !memcmp(room->wanted, room->present, (size_t)size)) ||
	       !fsetxattr(fd, name, room->wanted, (size_t)size, 0);
}

/* `size` is what the call that listed the names returned. */
static bool match_listed(const char *path, int fd, struct attributes *room, ssize_t size,
                         struct error *err)
{
	if (size < 0)
		return errno == ENOTSUP ||
		       error_set(err, ERR_INVALID, "cannot list its extended attributes: %m");
	for (const char *name = room->names; name < room->names + size; name += strlen(name) + 1)
		if (!is_of_contents(name) && !match_attribute(path, fd, name, room))
			return error_set(err, ERR_INVALID,
			                 "a new file cannot keep its attribute %s: %m", name);
	return true;
}

/* The new file's own names count too: it may have an ACL from its folder that the old one lacks. */
static bool copy_attributes(const char *path, int fd, struct error *err)
{
	struct attributes *room = reallocate(NULL, sizeof(*room));
	bool ok =
	        match_listed(path, fd, room, llistxattr(path, room->names, XATTR_LIST_MAX), err) &&
	        match_listed(path, fd, room, flistxattr(fd, room->names, XATTR_LIST_MAX), err);

	free(room);
	return ok;
}

bool access_copy(const char *path, const struct statx *old, int fd, struct error *err)
{
	mode_t mode = old->stx_mode & ACCESSPERMS;
	struct stat new;

	if (fstat(fd, &new) || ((new.st_uid != old->stx_uid || new.st_gid != old->stx_gid) &&
	                        fchown(fd, old->stx_uid, old->stx_gid)))
		return error_set(err, ERR_INVALID,
		                 "a new file cannot keep its owner and group (%u:%u); remove it "
		                 "first, or give another path",
		                 old->stx_uid, old->stx_gid);
	if (!copy_attributes(path, fd, err))
		return false;
	return (!fstat(fd, &new) && (new.st_mode &ACCESSPERMS) == mode) || !fchmod(fd, mode) ||
	       error_set(err, ERR_INVALID, "a new file cannot keep its mode: %m");
}
