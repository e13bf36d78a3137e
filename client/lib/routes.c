/* Plans a job's transfers. */
#include "client/lib/jobfile/job_file.h"
#include "client/lib/transfers.h"
#include "protocol/limits.h"

/* Each way. Past this, the copies on the way cost more than a segment does. */
#define MAX_INLINE_BYTES (4 * KIB)

/* The daemon takes 128 regions a job. The rest are left for files and shared arrays. */
enum { MAX_MEMFDS = 64, HOST_ALIGNMENT = 256 };

static bool wants_data(const cJSON *output)
{
	return cJSON_IsTrue(output) ||
	       (cJSON_IsObject(output) &&
	        (!output->child ||
	         (!output->child->next && cJSON_IsBool(json_get(output, "base64")))));
}

static bool adopt(struct transfer *transfer, enum direction direction, struct error *err)
{
	const struct view *view = transfer->legs[direction].view;

	return !view || layout_adopt(&transfer->layout, (enum dtype)view->array.dtype,
	                             view_shape(view), err);
}

/* Outputs that overlap would be left with numbers that no kernel computed. */
static bool check_apart(const struct transfers *transfers, const struct transfer *transfer,
                        struct error *err)
{
	const struct view *view = transfer->legs[OUTPUT].view;

	for (const struct transfer *other = transfers->list; view && other < transfer; other++)
		if (other->legs[OUTPUT].view && view_overlaps(other->legs[OUTPUT].view, view))
			return error_set(err, ERR_INVALID,
			                 "\"%s\" is written there too; outputs may not overlap",
			                 other->buffer->string);
	return true;
}

static bool check_distinct(const struct view *view, struct error *err)
{
	return !view || view_is_distinct(view) ||
	       error_set(err, ERR_INVALID,
	                 "the array is broadcast or a sliding window, so its elements overlap");
}

static bool measure(const struct transfers *transfers, struct transfer *transfer,
                    struct layout_finder finder, struct error *err)
{
	const cJSON *buffer = transfer->buffer;
	struct known_layout *layout = &transfer->layout;
	bool has_other_keys = buffer->child->next;

	if (has_other_keys)
		*layout = layout_stated(&finder, buffer);
	if (transfer->legs[INPUT].view && has_other_keys &&
	    !job_file_check_sole_source(&(struct reader){finder.job, finder.arena, err}, buffer,
	                                "data"))
		return false;
	if (!adopt(transfer, INPUT, err))
		return error_locate(err, "buffers.%s", buffer->string);
	if (!adopt(transfer, OUTPUT, err) || !check_distinct(transfer->legs[OUTPUT].view, err) ||
	    !check_apart(transfers, transfer, err))
		return error_locate(err, "buffers.%s.output", buffer->string);
	layout_infer(&finder, buffer, layout);
	transfer->is_measured = layout->has_dtype && layout->has_shape &&
	                        shape_size(layout->shape, layout->dtype, &transfer->size);
	return true;
}

static bool note_device(struct transfers *transfers, const struct view *view, struct error *err)
{
	int device;

	if (!cuda_device_of_address((uintptr_t)view->array.data, &device, err))
		return false;
	if (transfers->segment_bytes[SEGMENT_DEVICE] && device != transfers->device)
		return error_set(err, ERR_INVALID, "the job's arrays lie on different devices");
	transfers->device = device;
	return true;
}

static enum route choose_route(const struct transfers *transfers, const struct transfer *transfer,
                               enum direction direction)
{
	const struct view *view = transfer->legs[direction].view;

	if (view && view_is_on_device(view))
		return ROUTE_DEVICE;
	if (view && view_is_shared(view))
		return ROUTE_SHARED;
	if (!transfer->is_measured)
		return transfers->n_memfds < MAX_MEMFDS ? ROUTE_MEMFD : ROUTE_INLINE;
	return transfers->inline_bytes[direction] + transfer->size <= MAX_INLINE_BYTES
	               ? ROUTE_INLINE
	               : ROUTE_HOST;
}

/* The sum stops growing where no machine could hold it. */
static uint64_t reserve(uint64_t *used, uint64_t size, uint64_t alignment, uint64_t gap)
{
	uint64_t offset = MAX(*used, gap);

	*used = MIN(offset + roundup(size, alignment) + gap, (uint64_t)1 << 62);
	return offset;
}

/* An output takes its own input's place, unless that would keep it from being stored eagerly. */
static bool route(struct transfers *transfers, struct transfer *transfer, enum direction direction,
                  struct error *err)
{
	struct leg *leg = &transfer->legs[direction];
	uint64_t *used = transfers->segment_bytes;

	leg->route = choose_route(transfers, transfer, direction);
	if (leg->route == ROUTE_DEVICE && !note_device(transfers, leg->view, err))
		return error_locate(err, "buffers.%s", transfer->buffer->string);
	if (leg->route >= ROUTE_HOST && direction == OUTPUT &&
	    transfer->legs[INPUT].route == leg->route &&
	    (leg->route == ROUTE_DEVICE || transfer->size > MAX_EAGER_BYTES))
		leg->offset = transfer->legs[INPUT].offset;
	else if (leg->route == ROUTE_HOST)
		leg->offset = reserve(&used[SEGMENT_HOST], transfer->size, HOST_ALIGNMENT, 0);
	else if (leg->route == ROUTE_DEVICE)
		leg->offset = reserve(&used[SEGMENT_DEVICE], transfer->size,
		                      DEVICE_REGION_ALIGNMENT, DEVICE_REGION_GAP);
	else if (leg->route == ROUTE_SHARED)
		leg->offset = leg->view->array.byte_offset;
	else if (leg->route == ROUTE_MEMFD)
		transfers->n_memfds++;
	else
		transfers->inline_bytes[direction] += transfer->size;
	return true;
}

bool transfers_plan(struct transfers *transfers, const cJSON *job, const struct job_args *arguments,
                    bool has_new_arrays, struct arena *arena, struct error *err)
{
	const cJSON *buffers = json_get(job, "buffers");
	size_t index = 0;

	transfers->are_measured = true;
	if (!cJSON_IsObject(buffers))
		return true;
	transfers->list = ARENA_NEW(arena, struct transfer, cJSON_GetArraySize(buffers));
	for (const cJSON *buffer = buffers->child; buffer; buffer = buffer->next, index++) {
		const cJSON *output = json_get(buffer, "output");
		const struct view *in = arguments_find_view(arguments, json_get(buffer, "data"));
		const struct view *out = arguments_find_view(arguments, output);
		bool has_output = out || (has_new_arrays && wants_data(output));

		/* Its data would come among ours. */
		transfers->are_measured &= has_output || !wants_data(output);
		if (!in && !has_output)
			continue;

		struct transfer *transfer = &transfers->list[transfers->count++];
		*transfer = (struct transfer){buffer, index, .legs = {{.view = in}, {.view = out}},
		                              .fd = -1};
		if (!measure(transfers, transfer, (struct layout_finder){job, arguments, arena, 0},
		             err) ||
		    (in && !route(transfers, transfer, INPUT, err)) ||
		    (has_output && !route(transfers, transfer, OUTPUT, err)))
			return false;
		transfers->has_outputs |= has_output;
		transfers->are_measured &= transfer->is_measured;
	}
	return true;
}
