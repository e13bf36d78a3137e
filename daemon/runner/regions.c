#include "daemon/runner/regions.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Large enough that the bus stays busy, and small enough that a sparse memfd stays sparse. */
#define PIECE_BYTES (64 * MIB)

struct piece {
	uint64_t index;
	struct memory *memory;
	UT_hash_handle hh;
};

void regions_add(struct regions *regions, uint64_t id, int fd, bool can_pin)
{
	struct region *region = allocate(sizeof(*region));

	*region = (struct region){id, fd, .can_pin = can_pin};
	HASH_ADD(hh, regions->table, id, sizeof(id), region);
}

struct region *regions_find(const struct regions *regions, uint64_t id)
{
	struct region *region;

	HASH_FIND(hh, regions->table, &id, sizeof(id), region);
	if (!region)
		abort();
	return region;
}

static void unpin(struct context *context, struct region *region, struct piece *piece)
{
	struct memory pages = *piece->memory;

	HASH_DEL(region->pieces, piece);
	context->backend->free(context, piece->memory);
	munmap(pages.host, pages.size);
	free(piece);
}

void regions_forget(struct regions *regions, uint64_t id)
{
	struct region *region = regions_find(regions, id);

	while (region->pieces)
		unpin(regions->transfer->context, region, region->pieces);
	HASH_DEL(regions->table, region);
	close(region->fd);
	free(region);
}

static uint64_t region_size(const struct region *region)
{
	struct stat file;

	return fstat(region->fd, &file) ? 0 : file.st_size;
}

bool region_holds(const struct region *region, uint64_t offset, uint64_t size, struct error *err)
{
	uint64_t actual = region_size(region);

	return offset + size <= actual ||
	       error_set(err, ERR_INVALID,
	                 "the file is too short: it has %" PRIu64
	                 " bytes, and the buffer needs %" PRIu64 " from byte %" PRIu64 " on",
	                 actual, size, offset);
}

bool region_is_unchanged(const struct region *region, struct stamp stamp, struct error *err)
{
	return !stamp_exists(stamp) || stamp_matches(stamp, stamp_of_file(region->fd)) ||
	       error_set(err, ERR_INVALID,
	                 "the file was changed before the job had read it; leave an input alone "
	                 "until its job is done, or write a new file and rename it");
}

static struct piece *pin(struct context *context, struct region *region, uint64_t index)
{
	uint64_t start = index * PIECE_BYTES;
	uint64_t size = MIN(PIECE_BYTES, roundup(region_size(region), getpagesize()) - start);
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

/* The pinned bytes at `offset`, as far as their piece goes. No memory if they cannot be pinned. */
static bool find_pinned(struct context *context, struct region *region, uint64_t offset,
                        uint64_t size, struct slice *pinned, struct error *err)
{
	uint64_t index = offset / PIECE_BYTES;
	struct piece *piece;

	*pinned = (struct slice){NULL, offset % PIECE_BYTES,
	                         MIN(size, PIECE_BYTES - offset % PIECE_BYTES)};
	HASH_FIND(hh, region->pieces, &index, sizeof(index), piece);
	if (piece && piece->memory->size < pinned->offset + pinned->size) {
		/* The memfd has grown since. */
		if (!context->backend->finish(context, err))
			return false;
		unpin(context, region, piece);
		piece = NULL;
	}
	if (!piece)
		piece = pin(context, region, index);
	region->can_pin = piece;
	pinned->memory = piece ? piece->memory : NULL;
	return true;
}

bool region_move(struct regions *regions, struct region *region, enum direction direction,
                 struct slice device, uint64_t offset, struct error *err)
{
	struct transfer *transfer = regions->transfer;
	struct context *context = transfer->context;
	bool is_inside = offset + device.size <= region_size(region);
	struct slice pinned;

	while (device.size && region->can_pin && is_inside) {
		if (!find_pinned(context, region, offset, device.size, &pinned, err))
			return false;
		if (!pinned.memory)
			break;
		if (!slice_copy(context, direction, slice_part(device, 0, pinned.size), pinned,
		                err))
			return false;
		*transfer->bytes_moved += pinned.size;
		offset += pinned.size;
		device = slice_part(device, pinned.size, device.size - pinned.size);
	}
	return !device.size || transfer_stream(transfer, direction, device,
	                                       (struct host_place){NULL, region->fd, offset}, err);
}
