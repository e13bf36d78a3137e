#include "client/lib/staging.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "client/lib/connection.h"

#define GRAIN_BYTES MIB
#define TOO_LARGE_TO_KEEP (256 * MIB)

void staging_close(struct staging *staging)
{
	if (staging->size)
		close(staging->fd);
	*staging = (struct staging){0};
}

static void give_back(struct gpud *gpud)
{
	if (gpud->staging.size)
		gpud_reply_free(gpud_wait(gpud, connection_detach(gpud, STAGING_REGION)));
	staging_close(&gpud->staging);
}

static bool staging_open(struct staging *staging, uint64_t size, struct error *err)
{
	struct rlimit limit;

	/* Past the limit, ftruncate() would raise a signal that ends the calling program. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur)
		return error_set(err, ERR_LIMIT,
		                 "the arrays need a memfd of %" PRIu64
		                 " bytes, which is over this process's file size limit",
		                 size);

	int fd = memfd_create("gpud-arrays", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd >= 0)
		*staging = (struct staging){fd, size};
	if (fd >= 0 && !ftruncate(fd, (off_t)size) && !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
		return true;
	error_format(err, ERR_OUT_OF_MEMORY, "cannot get %" PRIu64 " bytes for the arrays: %m",
	             size);
	staging_close(staging);
	return false;
}

struct gpud_reply *staging_reserve(struct gpud *gpud, uint64_t size)
{
	struct error err;

	if (size <= gpud->staging.size)
		return NULL;
	give_back(gpud);
	if (!staging_open(&gpud->staging, roundup(size, GRAIN_BYTES), &err))
		return reply_refuse(&err);

	struct gpud_reply *reply =
	        gpud_wait(gpud, gpud_attach(gpud, STAGING_REGION, gpud->staging.fd));
	if (gpud_reply_error(reply)) {
		staging_close(&gpud->staging);
		return reply;
	}
	gpud_reply_free(reply);
	return NULL;
}

void staging_trim(struct gpud *gpud)
{
	if (gpud->staging.size >= TOO_LARGE_TO_KEEP)
		give_back(gpud);
}
