/* A file that is being written. It takes its place whole, or leaves no trace.
 *
 * A draft goes: opened -> written by the caller -> finished -> published -> its folder synced.
 * It gets the access rights of the file that it replaces. A file that a rename would damage in any
 * other way is refused: when the draft is opened, and again when it is finished. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct draft {
	int fd;
	char *path;      /* with links resolved */
	char *folder;    /* of that path */
	char *temporary; /* its name meanwhile, if it has one */
	dev_t folder_device;
	ino_t folder_inode;
};

/* Call draft_close() even if this fails. */
bool draft_open(struct draft *draft, const char *path, struct error *err);
/* Whether two would take the same place. */
bool draft_collides(const struct draft *a, const struct draft *b);
/* Does all that can fail for want of space, and waits until the disk has the contents. */
bool draft_finish(struct draft *draft, struct error *err);
bool draft_publish(struct draft *draft, struct error *err);
/* Waits until the disk has the new names. `synced`, which may be NULL, is a draft for which this
 * has been done since, so that one folder is not synced again and again. */
bool draft_sync_folder(const struct draft *draft, const struct draft *synced, struct error *err);
void draft_close(struct draft *draft);
