#include "daemon/runner/transfer.h"

#define STAGING_BYTES (4 * MIB)

static bool have_staging(struct transfer *transfer, struct error *err)
{
	struct context *context = transfer->context;

	if (!transfer->staging)
		transfer->staging =
		        context->backend->allocate(context, MEMORY_HOST, STAGING_BYTES, err);
	return transfer->staging;
}

static bool copy_and_wait(struct context *context, struct slice to, struct slice from,
                          struct error *err)
{
	return context->backend->copy(context, to, from, err) &&
	       context->backend->finish(context, err);
}

bool transfer_up(struct transfer *transfer, struct slice to, const void *from, struct error *err)
{
	if (!have_staging(transfer, err))
		return false;
	for (uint64_t done = 0; done < to.size; done += STAGING_BYTES) {
		struct slice staged = {transfer->staging, 0, MIN(STAGING_BYTES, to.size - done)};

		memcpy(staged.memory->host, (const char *)from + done, staged.size);
		if (!copy_and_wait(transfer->context, slice_part(to, done, staged.size), staged,
		                   err))
			return false;
	}
	return true;
}

bool transfer_down(struct transfer *transfer, void *to, struct slice from, struct error *err)
{
	if (!have_staging(transfer, err))
		return false;
	for (uint64_t done = 0; done < from.size; done += STAGING_BYTES) {
		struct slice staged = {transfer->staging, 0, MIN(STAGING_BYTES, from.size - done)};

		if (!copy_and_wait(transfer->context, staged, slice_part(from, done, staged.size),
		                   err))
			return false;
		memcpy((char *)to + done, staged.memory->host, staged.size);
	}
	return true;
}

bool transfer_fill(struct transfer *transfer, struct slice slice, const void *element, size_t size,
                   struct error *err)
{
	struct context *context = transfer->context;
	uint32_t words[2];

	for (size_t at = 0; at < sizeof(words); at += size)
		memcpy((char *)words + at, element, size);
	if (words[0] == words[1])
		return context->backend->fill(context, slice, words[0], err);

	/* No API fills with 8 bytes, so one element is doubled until it covers the slice. */
	bool ok = context->backend->fill(context, slice_part(slice, 0, 4), words[0], err) &&
	          context->backend->fill(context, slice_part(slice, 4, 4), words[1], err);
	for (uint64_t done = sizeof(words); ok && done < slice.size; done *= 2) {
		uint64_t more = MIN(done, slice.size - done);

		ok = context->backend->copy(context, slice_part(slice, done, more),
		                            slice_part(slice, 0, more), err);
	}
	return ok;
}
