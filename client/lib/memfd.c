#include "client/lib/memfd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

int memfd_make(const char *name, uint64_t size, bool is_sealed, struct error *err)
{
	struct rlimit limit;

	/* Past the limit, ftruncate() would raise a signal that ends the calling program. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur) {
		error_format(err, ERR_LIMIT,
		             "the arrays need a memfd of %" PRIu64
		             " bytes, which is over this process's file size limit",
		             size);
		return -1;
	}

	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd >= 0 && !ftruncate(fd, (off_t)size) &&
	    (!is_sealed || !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK)))
		return fd;
	error_format(err, ERR_OUT_OF_MEMORY, "cannot get %" PRIu64 " bytes for the arrays: %m",
	             size);
	if (fd >= 0)
		close(fd);
	return -1;
}
