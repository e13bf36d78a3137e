#include "daemon/names/regions.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* Only a runner's driver can tell more of it. */
static bool examine_device_memory(int fd, struct region *region, struct error *err)
{
	struct stat file;

	region->fd = fd;
	region->can_read = region->can_write = true;
	return (!fstat(fd, &file) && S_ISCHR(file.st_mode)) ||
	       error_set(
	               err, ERR_INVALID,
	               "with `device`, the descriptor must be from cuMemExportToShareableHandle()");
}

static bool examine_file(int fd, struct region *region, struct error *err)
{
	int flags = fcntl(fd, F_GETFL);
	int seals = MAX(fcntl(fd, F_GET_SEALS), 0);
	struct statfs system;
	struct stat file;

	if (fstat(fd, &file) || !S_ISREG(file.st_mode) || (flags & O_PATH))
		return error_set(
		        err, ERR_INVALID,
		        "the descriptor is not an open file or memfd; a pipe, a socket, a folder "
		        "or a device cannot be a region");
	region->fd = fd;
	region->can_read = (flags & O_ACCMODE) != O_WRONLY;
	/* With O_APPEND, every write would go to the end. */
	region->can_write = (flags & O_ACCMODE) != O_RDONLY && !(flags & O_APPEND) &&
	                    !(seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE));
	/* A hole in a memfd of huge pages could still raise SIGBUS. */
	region->can_pin =
	        (seals & F_SEAL_SHRINK) && !fstatfs(fd, &system) && system.f_type == TMPFS_MAGIC;
	region->pinned_bytes = region->can_pin ? file.st_size : 0;
	if (file.st_nlink)
		region->stamp = stamp_of_file(fd);
	return true;
}

bool region_examine(int fd, struct region *region, struct error *err)
{
	return (region->device_bytes ? examine_device_memory : examine_file)(fd, region, err);
}

/* Only files in memory have seals. */
bool region_may_block(int fd)
{
	return fcntl(fd, F_GET_SEALS) < 0;
}

static bool admit(struct user *user, const struct region *region, struct error *err)
{
	if (!user_take(user, HOLDING_DESCRIPTORS, 1, err))
		return false;
	if (user_take(user, HOLDING_PINNED_BYTES, region->pinned_bytes, err))
		return true;
	user_give_back(user, HOLDING_DESCRIPTORS, 1);
	return false;
}

bool region_attach(struct name *name, const struct region *examined, struct error *err)
{
	if (name->region)
		return error_set(err, ERR_INVALID,
		                 "the region \"%s\" is attached already; detach it first",
		                 name->text);
	if (!admit(name->table->user, examined, err))
		return false;
	name->region = memcpy(allocate(sizeof(*examined)), examined, sizeof(*examined));
	name->region->id = ++name->table->runners->last_id;
	name->region->attached_at = monotonic_ns();
	return true;
}

void region_drop(struct name *name)
{
	struct user *user = name->table->user;
	struct region *region = name->region;

	if (!region)
		return;
	runners_forget_descriptor(name->table->runners, region->id);
	user_give_back(user, HOLDING_DESCRIPTORS, 1);
	user_give_back(user, HOLDING_PINNED_BYTES, region->pinned_bytes);
	user_close_passed(user, region->fd);
	marks_free(&region->replacements);
	free(region);
	name->region = NULL;
}
