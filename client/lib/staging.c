#include "client/lib/staging.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>
#include <utlist.h>

#include "client/lib/copy.h"
#include "client/lib/memfd.h"
#include "client/lib/threads.h"
#include "protocol/limits.h"

#define MIN_SEGMENT_BYTES (128 * KIB)
#define MAX_POOL_BYTES (8 * GIB)
#define MAX_UNUSED_NS (10 * NS_PER_S)

enum { MAX_POOL_SEGMENTS = 32, SHARE_OF_MEMORY = 16, SIZES_AN_OCTAVE = 8 };

void staging_init(struct staging *staging, struct connection *connection)
{
	staging->connection = connection;
	pthread_cond_init(&staging->emptied, NULL);
}

static void destroy(struct staging *staging, struct segment *segment)
{
	const struct gpud_reply *reply = segment->attachment.reply;

	if (segment->attachment.id && !(reply && reply->has_failed))
		connection_tell(staging->connection, "detach",
		                connection_params("region", segment->region));
	connection_forget(staging->connection, &segment->attachment);
	if (segment->pages)
		munmap(segment->pages, segment->size);
	if (segment->cuda.address)
		cuda_free(&segment->cuda);
	free(segment);
}

static void drop(struct staging *staging, struct segment *segment)
{
	DL_DELETE(staging->unused, segment);
	destroy(staging, segment);
}

bool staging_trim(struct staging *staging)
{
	bool had_any = staging->unused;

	while (staging->unused)
		drop(staging, staging->unused);
	pthread_cond_signal(&staging->emptied);
	return had_any;
}

/* Sizes are rounded up, so that a segment serves many. A memfd costs only the pages in use. */
static uint64_t round_size(int device, uint64_t size)
{
	uint64_t octave = MIN_SEGMENT_BYTES;

	while (octave < size)
		octave *= 2;
	return device == HOST ? octave : roundup(size, octave / 2 / SIZES_AN_OCTAVE);
}

/* A forked child has no use for the pages, and would keep them alive. */
static int make_on_host(struct segment *segment, struct error *err)
{
	int fd = memfd_make("gpud-staging", segment->size, segment->is_pinned, err);

	if (fd < 0)
		return -1;

	void *pages = mmap(NULL, segment->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (pages == MAP_FAILED) {
		error_format(err, ERR_OUT_OF_MEMORY, "cannot map %" PRIu64 " bytes: %m",
		             segment->size);
		close(fd);
		return -1;
	}
	madvise(pages, segment->size, MADV_DONTFORK);
	segment->pages = pages;
	return fd;
}

static int make_on_device(struct segment *segment, cJSON *params, struct error *err)
{
	char uuid[UUID_TEXT_SIZE];
	int fd = cuda_uuid(segment->device, uuid, err)
	                 ? cuda_allocate(segment->device, segment->size, &segment->cuda, err)
	                 : -1;

	if (fd < 0)
		return -1;
	segment->size = segment->cuda.size;
	cJSON_AddStringToObject(params, "device", uuid);
	cJSON_AddNumberToObject(params, "bytes", (double)segment->size);
	return fd;
}

static struct segment *create(struct staging *staging, int device, uint64_t size, bool is_pinned,
                              struct error *err)
{
	struct segment *segment = allocate(sizeof(*segment));

	*segment = (struct segment){device, is_pinned, .size = round_size(device, size)};
	snprintf(segment->region, sizeof(segment->region), "libgpud staging %" PRIu64,
	         ++staging->last_number);

	cJSON *params = connection_params("region", segment->region);
	int fd = device == HOST ? make_on_host(segment, err) : make_on_device(segment, params, err);
	if (fd >= 0 && connection_pass(staging->connection, fd, err)) {
		connection_ask(staging->connection, &segment->attachment, "attach", params);
	} else {
		cJSON_Delete(params);
		destroy(staging, segment);
		segment = NULL;
	}
	if (fd >= 0)
		close(fd);
	return segment;
}

static uint64_t machine_bytes(void)
{
	static _Atomic uint64_t size;

	if (!size)
		size = (uint64_t)get_phys_pages() * getpagesize();
	return size;
}

struct segment *staging_take(struct staging *staging, int device, uint64_t size, bool is_pinned,
                             struct error *err)
{
	struct segment *best = NULL;
	struct segment *segment;
	struct segment *next;

	DL_FOREACH (staging->unused, segment)
		if (segment->device == device && segment->size >= size &&
		    (!best || segment->size < best->size))
			best = segment;
	if (best) {
		DL_DELETE(staging->unused, best);
		return best;
	}
	if (device == HOST && size > machine_bytes()) {
		error_format(err, ERR_OUT_OF_MEMORY,
		             "the job's arrays take %" PRIu64 " bytes, more than this machine has",
		             size);
		return NULL;
	}
	/* The new one can do the work of all these. */
	DL_FOREACH_SAFE (staging->unused, segment, next)
		if (segment->device == device)
			drop(staging, segment);
	return create(staging, device, size, is_pinned, err);
}

static void *sweep(void *argument)
{
	struct staging *staging = argument;

	connection_lock(staging->connection);
	while (staging->unused) {
		uint64_t due_at = staging->unused->prev->used_at + MAX_UNUSED_NS;
		struct timespec until = {(time_t)howmany(due_at, NS_PER_S), 0};

		if (monotonic_ns() >= due_at)
			drop(staging, staging->unused->prev);
		else
			pthread_cond_clockwait(&staging->emptied, &staging->connection->lock,
			                       CLOCK_MONOTONIC, &until);
	}
	staging->sweeper_state = SWEEPER_ENDED;
	connection_unlock(staging->connection);
	return NULL;
}

static void start_sweeper(struct staging *staging)
{
	if (staging->sweeper_state == SWEEPER_RUNNING)
		return;
	if (staging->sweeper_state == SWEEPER_ENDED)
		pthread_join(staging->sweeper, NULL);
	staging->sweeper_state =
	        thread_start(&staging->sweeper, sweep, staging) ? SWEEPER_RUNNING : SWEEPER_NONE;
}

static void enforce_bounds(struct staging *staging)
{
	uint64_t room = MIN(machine_bytes() / SHARE_OF_MEMORY, MAX_POOL_BYTES);
	size_t count = 0;
	struct segment *segment;
	struct segment *next;

	DL_FOREACH_SAFE (staging->unused, segment, next) {
		uint64_t size = segment->device == HOST ? segment->n_populated : segment->size;

		if (size > room || ++count > MAX_POOL_SEGMENTS)
			drop(staging, segment);
		else
			room -= size;
	}
}

void staging_give(struct staging *staging, struct segment *segment)
{
	if (!segment)
		return;
	if (staging->connection->has_failed || !segment->is_pinned || !segment->attachment.reply ||
	    segment->attachment.reply->has_failed) {
		destroy(staging, segment);
		return;
	}
	segment->used_at = monotonic_ns();
	DL_PREPEND(staging->unused, segment);
	enforce_bounds(staging);
	start_sweeper(staging);
}

void staging_close(struct staging *staging)
{
	staging_trim(staging);
	while (staging->sweeper_state == SWEEPER_RUNNING) {
		connection_unlock(staging->connection);
		sched_yield();
		connection_lock(staging->connection);
	}
	if (staging->sweeper_state == SWEEPER_ENDED)
		pthread_join(staging->sweeper, NULL);
	staging->sweeper_state = SWEEPER_NONE;
}

/* The runner pins whole pieces, and would get their pages on one thread. */
void segment_populate(struct segment *segment, uint64_t size)
{
	uint64_t end = MIN(roundup(size, PINNED_PIECE_BYTES), segment->size);

	if (end <= segment->n_populated)
		return;
	copy_populate(segment->pages + segment->n_populated, end - segment->n_populated);
	segment->n_populated = end;
}
