/* Carries out a job's transfers. */
#include "client/lib/transfers.h"

#include <unistd.h>

#include "base/base64.h"
#include "base/file.h"
#include "client/lib/copy.h"
#include "client/lib/memfd.h"
#include "protocol/reader.h"

static struct cuda_array cuda_array_of(const struct view *view)
{
	return (struct cuda_array){(uintptr_t)view->array.data, view_element_size(view),
	                           view->array.rank, view->array.shape,
	                           view->is_packed ? NULL : view->array.strides};
}

/* The library's stream follows those of outputs too, whose memory may still be in use. */
static bool follow_streams(const struct transfers *transfers, struct error *err)
{
	const struct view *last = NULL;

	for (size_t i = 0; i < transfers->count * N_DIRECTIONS; i++) {
		const struct leg *leg = &transfers->list[i / N_DIRECTIONS].legs[i % N_DIRECTIONS];

		if (leg->route != ROUTE_DEVICE ||
		    (last && last->array.stream == leg->view->array.stream))
			continue;
		last = leg->view;
		if (!cuda_follow_stream(transfers->device, last->array.stream, err))
			return false;
	}
	return true;
}

static bool copy_on_device(const struct transfers *transfers, enum direction direction,
                           struct error *err)
{
	const struct segment *segment = transfers->segments[SEGMENT_DEVICE];
	struct error later;

	if (!segment)
		return true;

	bool ok = direction == OUTPUT || follow_streams(transfers, err);
	for (size_t i = 0; ok && i < transfers->count; i++) {
		const struct leg *leg = &transfers->list[i].legs[direction];

		if (leg->route != ROUTE_DEVICE)
			continue;
		struct cuda_array array = cuda_array_of(leg->view);
		ok = (direction == INPUT ? cuda_pack : cuda_unpack)(
		        transfers->device, &array, segment->cuda.address + leg->offset, err);
	}
	return cuda_finish(transfers->device, ok ? err : &later) && ok;
}

bool transfers_stage(struct transfers *transfers, struct arena *arena, struct error *err)
{
	struct segment *segment = transfers->segments[SEGMENT_HOST];
	struct copy *copies = ARENA_NEW(arena, struct copy, transfers->count);
	size_t n_copies = 0;

	for (struct transfer *transfer = transfers->list;
	     transfer < transfers->list + transfers->count; transfer++) {
		const struct leg *input = &transfer->legs[INPUT];

		if (input->route == ROUTE_HOST)
			copies[n_copies++] =
			        (struct copy){input->view, segment->pages + input->offset};
		if (transfer->legs[OUTPUT].route == ROUTE_MEMFD &&
		    (transfer->fd = memfd_make("gpud-output", 0, false, err)) < 0)
			return false;
	}
	if (segment)
		segment_populate(segment, transfers->segment_bytes[SEGMENT_HOST]);
	copy_all(COPY_PACK, copies, n_copies);
	return copy_on_device(transfers, INPUT, err);
}

struct finishing {
	const struct transfers *transfers;
	const struct gpud_reply *reply;
	struct span framed; /* what is left of it */
	const struct gpud_job_options *options;
	struct arena *arena;
	struct error *err;
};

static bool malformed(struct error *err)
{
	return error_set(err, ERR_INTERNAL, "the daemon's reply lacks an output");
}

static const cJSON *find_in_reply(const struct finishing *finishing,
                                  const struct transfer *transfer)
{
	return json_get(json_get(json_get(reply_tree(finishing->reply), "result"), "buffers"),
	                transfer->buffer->string);
}

static bool take_layout(const struct finishing *finishing, struct transfer *transfer)
{
	const cJSON *buffer = find_in_reply(finishing, transfer);
	struct reader in = {NULL, finishing->arena, finishing->err};
	struct known_layout *layout = &transfer->layout;

	return (read_choice(&in, json_get(buffer, "dtype"), dtype_names, DTYPE_COUNT,
	                    &layout->dtype) &&
	        read_shape(&in, json_get(buffer, "shape"), &layout->shape) &&
	        shape_size(layout->shape, layout->dtype, &transfer->size)) ||
	       malformed(finishing->err);
}

static bool make_array(const struct finishing *finishing, struct transfer *transfer)
{
	const struct gpud_job_options *options = finishing->options;
	const struct known_layout *layout = &transfer->layout;

	if (!transfer->is_measured && !take_layout(finishing, transfer))
		return false;

	struct gpud_array array = {.dtype = (enum gpud_dtype)layout->dtype,
	                           .rank = layout->shape.rank,
	                           .shape = (const int64_t *)layout->shape.sides};
	struct view *view = ARENA_NEW(finishing->arena, struct view, 1);
	array.data = options->allocate(options->context, transfer->buffer->string, &array);
	transfer->legs[OUTPUT].view = view;
	return array.data ? view_init(view, &array, finishing->arena, finishing->err)
	                  : error_set(finishing->err, ERR_OUT_OF_MEMORY,
	                              "there is no memory for the array");
}

static bool find_inline(struct finishing *finishing, const struct transfer *transfer,
                        struct span *data)
{
	struct span *rest = &finishing->framed;

	if (!finishing->reply->is_framed)
		return base64_decode(json_text(find_in_reply(finishing, transfer), "base64"),
		                     finishing->arena, data) &&
		       data->size == transfer->size;
	if (rest->size < transfer->size)
		return false;
	*data = (struct span){rest->data, transfer->size};
	*rest = (struct span){(const char *)rest->data + data->size, rest->size - data->size};
	return true;
}

/* Leaves `copy` empty if there is nothing more to copy on the host. */
static bool locate_output(struct finishing *finishing, struct transfer *transfer, struct copy *copy)
{
	const struct leg *leg = &transfer->legs[OUTPUT];
	struct span data = {0};

	if (!leg->view && !make_array(finishing, transfer))
		return false;
	if (leg->route == ROUTE_MEMFD)
		return file_read_at(transfer->fd, leg->view->array.data, transfer->size, 0) ||
		       malformed(finishing->err);
	if (leg->route == ROUTE_INLINE && !find_inline(finishing, transfer, &data))
		return malformed(finishing->err);
	if (leg->route == ROUTE_HOST)
		data.data = finishing->transfers->segments[SEGMENT_HOST]->pages + leg->offset;
	if (leg->route == ROUTE_HOST || leg->route == ROUTE_INLINE)
		*copy = (struct copy){leg->view, (char *)data.data};
	return true;
}

bool transfers_finish(struct transfers *transfers, const struct gpud_reply *reply,
                      struct span framed, const struct gpud_job_options *options,
                      struct arena *arena, struct error *err)
{
	struct finishing finishing = {transfers, reply, framed, options, arena, err};
	struct copy *copies = ARENA_NEW(arena, struct copy, transfers->count);
	size_t n_copies = 0;

	for (struct transfer *transfer = transfers->list;
	     transfer < transfers->list + transfers->count; transfer++) {
		if (transfer->legs[OUTPUT].route &&
		    !locate_output(&finishing, transfer, &copies[n_copies]))
			return error_locate(err, "buffers.%s.output", transfer->buffer->string);
		n_copies += copies[n_copies].view != NULL;
	}
	copy_all(COPY_UNPACK, copies, n_copies);
	return copy_on_device(transfers, OUTPUT, err);
}

void transfers_close(struct transfers *transfers)
{
	for (size_t i = 0; i < transfers->count; i++) {
		if (transfers->list[i].fd >= 0)
			close(transfers->list[i].fd);
		transfers->list[i].fd = -1;
	}
}
