#include "daemon/runner/regions.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/limits.h"

struct piece {
	uint64_t index;
	struct memory *memory;
	UT_hash_handle hh;
};

void regions_add(struct regions *regions, uint64_t id, int fd, bool can_pin, uint64_t device_bytes)
{
	struct mapped_region *region = allocate(sizeof(*region));
	struct stat file = {0};

	if (can_pin)
		fstat(fd, &file);
	*region = (struct mapped_region){regions,
	                                 id,
	                                 fd,
	                                 can_pin,
	                                 file.st_ino,
	                                 .known_size = file.st_size,
	                                 .device_bytes = device_bytes};
	HASH_ADD(hh, regions->table, id, sizeof(id), region);
}

struct mapped_region *regions_find(const struct regions *regions, uint64_t id)
{
	struct mapped_region *region;

	HASH_FIND(hh, regions->table, &id, sizeof(id), region);
	if (!region)
		abort();
	return region;
}

static void unpin(struct mapped_region *region, struct piece *piece)
{
	struct context *context = region->regions->transfer->context;
	struct memory pages = *piece->memory;

	HASH_DEL(region->pieces, piece);
	context->backend->free(context, piece->memory);
	munmap(pages.host, pages.size);
	free(piece);
}

void regions_forget(struct regions *regions, uint64_t id)
{
	struct mapped_region *region = regions_find(regions, id);
	struct context *context = regions->transfer->context;

	while (region->pieces)
		unpin(region, region->pieces);
	if (region->device)
		context->backend->free(context, region->device);
	HASH_DEL(regions->table, region);
	close(region->fd);
	free(region);
}

/* Asks the file only if what is known falls short of `end`. */
static uint64_t region_size(struct mapped_region *region, uint64_t end)
{
	struct stat file;

	if (end <= region->known_size)
		return region->known_size;
	if (fstat(region->fd, &file))
		return 0;
	if (region->inode)
		region->known_size = file.st_size;
	return file.st_size;
}

static bool map_device(struct mapped_region *region, struct error *err)
{
	struct context *context = region->regions->transfer->context;

	if (!region->device)
		region->device =
		        context->backend->borrow(context, region->fd, region->device_bytes, err);
	return region->device;
}

/* The daemon knows a device region's size, and has checked it. */
bool region_holds(struct mapped_region *region, uint64_t offset, uint64_t size, struct error *err)
{
	if (region->device_bytes)
		return map_device(region, err);

	uint64_t actual = region_size(region, offset + size);
	return offset + size <= actual ||
	       error_set(err, ERR_INVALID,
	                 "the file is too short: it has %" PRIu64
	                 " bytes, and the buffer needs %" PRIu64 " from byte %" PRIu64 " on",
	                 actual, size, offset);
}

bool region_is_unchanged(const struct mapped_region *region, struct stamp stamp, struct error *err)
{
	return !stamp_exists(stamp) || stamp_matches(stamp, stamp_of_file(region->fd)) ||
	       error_set(err, ERR_INVALID,
	                 "the file was changed before the job had read it; leave an input alone "
	                 "until its job is done, or write a new file and rename it");
}

bool region_is_same_file(const struct mapped_region *one, const struct mapped_region *other)
{
	return one->inode == other->inode;
}

static struct piece *pin(struct mapped_region *region, uint64_t index)
{
	struct context *context = region->regions->transfer->context;
	uint64_t start = index * PINNED_PIECE_BYTES;
	uint64_t size = MIN(
	        PINNED_PIECE_BYTES,
	        roundup(region_size(region, start + PINNED_PIECE_BYTES), getpagesize()) - start);
	int flags = MAP_SHARED | MAP_POPULATE;
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, region->fd, (off_t)start);
	bool writable = pages != MAP_FAILED;

	if (!writable)
		pages = mmap(NULL, size, PROT_READ, flags, region->fd, (off_t)start);
	if (pages == MAP_FAILED)
		return NULL;

	struct memory *memory = context->backend->import(context, pages, size, writable);
	if (!memory) {
		munmap(pages, size);
		return NULL;
	}
	struct piece *piece = allocate(sizeof(*piece));
	*piece = (struct piece){index, .memory = memory};
	HASH_ADD(hh, region->pieces, index, sizeof(index), piece);
	return piece;
}

static struct piece *find_piece(const struct mapped_region *region, uint64_t index)
{
	struct piece *piece;

	HASH_FIND(hh, region->pieces, &index, sizeof(index), piece);
	return piece;
}

/* If the memfd has grown, its last piece is pinned again, which has to wait for an idle device. */
static bool pin_up_to(struct mapped_region *region, uint64_t index, uint64_t end)
{
	struct piece *piece = find_piece(region, index);

	if (piece &&
	    piece->memory->size >= MIN(end - index * PINNED_PIECE_BYTES, PINNED_PIECE_BYTES))
		return true;
	if (piece && !region->regions->is_idle)
		return false;
	if (piece)
		unpin(region, piece);
	region->can_pin = pin(region, index);
	return region->can_pin;
}

bool region_is_pinned(struct mapped_region *region, uint64_t offset, uint64_t size)
{
	uint64_t end = offset + size;

	if (region->device_bytes)
		return true;
	if (!region->can_pin || end > region_size(region, end))
		return false;
	for (uint64_t at = offset; at < end; at = roundup(at + 1, PINNED_PIECE_BYTES))
		if (!pin_up_to(region, at / PINNED_PIECE_BYTES, end))
			return false;
	return true;
}

/* As many of these bytes as lie in one piece of memory. */
static struct slice find_part(const struct mapped_region *region, uint64_t offset, uint64_t size)
{
	uint64_t at = offset % PINNED_PIECE_BYTES;

	if (region->device)
		return (struct slice){region->device, offset, size};
	return (struct slice){find_piece(region, offset / PINNED_PIECE_BYTES)->memory, at,
	                      MIN(size, PINNED_PIECE_BYTES - at)};
}

bool region_copy(struct mapped_region *region, enum device_queue queue, enum direction direction,
                 struct slice device, uint64_t offset, bool *is_enqueued, struct error *err)
{
	struct context *context = region->regions->transfer->context;

	if (!region_is_pinned(region, offset, device.size))
		return true;
	for (uint64_t done = 0; done < device.size;) {
		struct slice pinned = find_part(region, offset + done, device.size - done);
		struct slice part = slice_part(device, done, pinned.size);
		struct slice to = direction == TO_DEVICE ? part : pinned;
		struct slice from = direction == TO_DEVICE ? pinned : part;

		if (!(queue == QUEUE_COMPUTE
		              ? context->backend->copy(context, to, from, err)
		              : context->backend->transfer(context, queue, to, from, err)))
			return false;
		*region->regions->transfer->bytes_moved += region->device ? 0 : pinned.size;
		done += pinned.size;
	}
	*is_enqueued = true;
	return true;
}
