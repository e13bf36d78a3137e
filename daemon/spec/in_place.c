/* Buffers that are worked on in a device region. Their guard zones need room there. */
#include "daemon/spec/parser.h"

static bool is_same_place(const struct named_data *a, const struct named_data *b)
{
	return a->offset == b->offset && !strcmp(a->name, b->name);
}

static bool is_near(const struct buffer_spec *buffer, const struct named_data *place, uint64_t size)
{
	const struct named_data *home = buffer_home(buffer);

	return place->is_on_device && !strcmp(home->name, place->name) &&
	       place->offset < home->offset + buffer->size + DEVICE_REGION_GAP &&
	       home->offset < place->offset + size + DEVICE_REGION_GAP;
}

static bool crowds(const struct buffer_spec *buffer, const struct buffer_spec *other)
{
	if (other == buffer)
		return is_near(buffer, &buffer->to, buffer->size) &&
		       !is_same_place(buffer_home(buffer), &buffer->to);
	return is_near(buffer, &other->to, other->size) ||
	       (other->source == SOURCE_REGION && is_near(buffer, &other->from, other->size));
}

static bool has_room(const struct job_spec *job, const struct buffer_spec *buffer,
                     struct error *err)
{
	uint64_t offset = buffer_home(buffer)->offset;

	if (offset % DEVICE_REGION_ALIGNMENT || offset < DEVICE_REGION_GAP)
		return error_set(
		        err, ERR_INVALID,
		        "a buffer in place starts at a multiple of %d bytes, from byte %d on",
		        DEVICE_REGION_ALIGNMENT, DEVICE_REGION_GAP);
	for (size_t i = 0; i < job->n_buffers; i++)
		if (crowds(buffer, &job->buffers[i]))
			return error_set(
			        err, ERR_INVALID,
			        "a buffer in place needs %d free bytes on each side, but \"%s\" "
			        "uses the region there",
			        DEVICE_REGION_GAP, job->buffers[i].name);
	return true;
}

bool in_place_check(const struct job_spec *job, const struct buffer_spec *buffer, struct error *err)
{
	bool has_device_region = buffer->to.is_on_device ||
	                         (buffer->source == SOURCE_REGION && buffer->from.is_on_device);

	if (buffer->wants_in_place && !has_device_region)
		error_format(err, ERR_INVALID,
		             "`in_place` goes with a device region that is attached");
	else if (!buffer_home(buffer) || has_room(job, buffer, err))
		return true;
	return error_locate(err, "buffers.%s.in_place", buffer->name);
}
