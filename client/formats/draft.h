/* A file that is being written. It takes its place whole, or leaves no trace. */
#pragma once

#include "protocol/error.h"

struct draft {
	int fd;
	char *path;      /* with links resolved */
	char *temporary; /* its name meanwhile, if it has one */
};

/* Call draft_close() even if this fails. */
bool draft_open(struct draft *draft, const char *path, struct error *err);
/* Does all that can fail for want of space. */
bool draft_finish(struct draft *draft, struct error *err);
bool draft_publish(struct draft *draft, struct error *err);
void draft_close(struct draft *draft);

/* A path without links or dots, also for a file that is not there yet. For free(). */
char *resolve_path(const char *path);
