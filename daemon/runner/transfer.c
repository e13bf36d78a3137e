#include "daemon/runner/transfer.h"

#include <errno.h>
#include <pthread.h>
#include <sys/sysinfo.h>

#include "base/file.h"

enum { MAX_THREADS = 12 };

/* What one thread moves at a time: enough to pay for starting it. */
#define SHARE_BYTES (2 * MIB)

struct portion {
	enum direction direction;
	char *pinned;
	size_t size;
	struct host_place host;
	int failure; /* an errno */
	bool has_thread;
	pthread_t thread;
};

static void *move_share(void *argument)
{
	struct portion *share = argument;
	struct host_place host = share->host;

	if (host.memory && share->direction == TO_DEVICE)
		memcpy(share->pinned, host.memory + host.offset, share->size);
	else if (host.memory)
		memcpy(host.memory + host.offset, share->pinned, share->size);
	else if (share->direction == TO_DEVICE
	                 ? !file_read_at(host.fd, share->pinned, share->size, host.offset)
	                 : !file_write_at(host.fd, (struct span){share->pinned, share->size},
	                                  host.offset))
		share->failure = errno;
	return NULL;
}

static bool share_succeeded(const struct portion *share, struct error *err)
{
	if (share->failure == ENODATA)
		return error_set(err, ERR_INVALID, "the file was truncated while the job read it");
	return !share->failure || error_set(err, ERR_INVALID, "cannot %s the file: %s",
	                                    share->direction == TO_DEVICE ? "read" : "write",
	                                    strerror(share->failure));
}

bool transfer_on_host(enum direction direction, void *pinned, size_t size, struct host_place host,
                      struct error *err)
{
	struct portion share = {direction, pinned, size, .host = host};

	move_share(&share);
	return share_succeeded(&share, err);
}

struct stream {
	struct transfer *transfer;
	enum direction direction;
	struct slice device;
	struct host_place host;
	uint64_t chunk_bytes;
	uint64_t n_chunks;
	struct portion shares[MAX_THREADS];
	size_t n_shares;
};

/* Empty for a chunk past either end. */
static struct slice staged_chunk(const struct stream *stream, uint64_t chunk)
{
	uint64_t size =
	        chunk < stream->n_chunks ? stream->device.size - chunk * stream->chunk_bytes : 0;

	return (struct slice){stream->transfer->staging, chunk % 2 * stream->chunk_bytes,
	                      MIN(size, stream->chunk_bytes)};
}

static void start_host_side(struct stream *stream, uint64_t chunk)
{
	struct slice staged = staged_chunk(stream, chunk);

	stream->n_shares = howmany(staged.size, SHARE_BYTES);
	for (size_t i = 0; i < stream->n_shares; i++) {
		struct portion *share = &stream->shares[i];
		uint64_t at = i * SHARE_BYTES;

		*share = (struct portion){stream->direction,
		                          (char *)staged.memory->host + staged.offset + at,
		                          MIN(SHARE_BYTES, staged.size - at), .host = stream->host};
		share->host.offset += chunk * stream->chunk_bytes + at;
		share->has_thread = stream->device.size > SHARE_BYTES &&
		                    !pthread_create(&share->thread, NULL, move_share, share);
		if (!share->has_thread)
			move_share(share);
	}
}

static bool finish_host_side(struct stream *stream, bool ok, struct error *err)
{
	for (size_t i = 0; i < stream->n_shares; i++) {
		if (stream->shares[i].has_thread)
			pthread_join(stream->shares[i].thread, NULL);
		ok = ok && share_succeeded(&stream->shares[i], err);
		if (!stream->host.memory)
			*stream->transfer->bytes_moved += stream->shares[i].size;
	}
	return ok;
}

static bool run_device_side(const struct stream *stream, uint64_t chunk, struct error *err)
{
	struct context *context = stream->transfer->context;
	struct slice staged = staged_chunk(stream, chunk);
	struct slice part = slice_part(stream->device, chunk * stream->chunk_bytes, staged.size);

	return !staged.size || (slice_copy(context, stream->direction, part, staged, err) &&
	                        context->backend->finish(context, err));
}

bool pinned_reserve(struct context *context, struct memory **pinned, uint64_t size,
                    struct error *err)
{
	if (*pinned && (*pinned)->size >= size)
		return true;
	if (*pinned)
		context->backend->free(context, *pinned);
	*pinned = context->backend->allocate(context, MEMORY_HOST, size, err);
	return *pinned;
}

bool transfer_stream(struct transfer *transfer, enum direction direction, struct slice device,
                     struct host_place host, struct error *err)
{
	static uint64_t n_threads;
	struct stream stream = {transfer, direction, device, .host = host};

	if (!n_threads)
		n_threads = MIN(get_nprocs(), MAX_THREADS);
	stream.chunk_bytes =
	        MIN(n_threads, howmany(MAX(device.size, 1), SHARE_BYTES)) * SHARE_BYTES;
	stream.n_chunks = howmany(device.size, stream.chunk_bytes);

	/* In each round, the side that receives works one chunk behind the side that gives. */
	bool ok = pinned_reserve(transfer->context, &transfer->staging,
	                         MIN(stream.n_chunks, 2) * stream.chunk_bytes, err);
	for (uint64_t round = 0; ok && round <= stream.n_chunks; round++) {
		start_host_side(&stream, direction == TO_DEVICE ? round : round - 1);
		ok = run_device_side(&stream, direction == TO_DEVICE ? round - 1 : round, err);
		ok = finish_host_side(&stream, ok, err);
	}
	return ok;
}

bool transfer_fill(struct transfer *transfer, struct slice slice, const void *element, size_t size,
                   struct error *err)
{
	struct context *context = transfer->context;
	uint32_t words[MAX_DTYPE_SIZE / sizeof(uint32_t)];
	bool ok = true;

	for (size_t at = 0; at < sizeof(words); at += size)
		memcpy((char *)words + at, element, size);
	if (!memcmp(words, words + 1, sizeof(words) - sizeof(*words)))
		return context->backend->fill(context, slice, words[0], err);

	/* APIs fill only with words, so one element is doubled until it covers the slice. */
	for (size_t i = 0; ok && i < size / sizeof(*words); i++)
		ok = context->backend->fill(context,
		                            slice_part(slice, i * sizeof(*words), sizeof(*words)),
		                            words[i], err);
	for (uint64_t done = size; ok && done < slice.size; done *= 2) {
		uint64_t more = MIN(done, slice.size - done);

		ok = context->backend->copy(context, slice_part(slice, done, more),
		                            slice_part(slice, 0, more), err);
	}
	return ok;
}
