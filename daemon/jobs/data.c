#include "daemon/jobs/data.h"

#include <inttypes.h>

#include "daemon/names/kept.h"
#include "daemon/names/regions.h"

/* Room for a larger reply is not taken ahead of the run's turn, or a chain could use it all up. */
#define MAX_EARLY_OUTPUT_BYTES (32 * KIB)

static bool check_unmarked(const struct run *run, const struct name *name, struct range range,
                           struct error *err)
{
	const struct call *call = run->call;
	uint64_t error = marks_find(&name->marks, call->blankets.contents, range);

	if (name->region)
		error = MAX(error, marks_find(&name->region->replacements, call->blankets.files,
		                              ALL_BYTES));
	return call_has_read_error(call, error, name->text, err);
}

static bool check_kept(const struct run *run, const struct name *name, struct error *err)
{
	if (name->is_lost)
		return error_set(err, ERR_LOST,
		                 "\"%s\" was lost when an earlier job failed; make it again",
		                 name->text);
	if (!name->kept)
		return error_set(err, ERR_INVALID, "no buffer is kept as \"%s\" on this connection",
		                 name->text);
	return check_unmarked(run, name, ALL_BYTES, err);
}

/* Adds the buffer's layout to the `key` of the job that the run needs. */
static bool find_kept(struct run *run, size_t index, struct bytes *key, struct error *err)
{
	const struct job_spec *spec = &run->parsed->job;
	const struct name *name = run_find(run, NAME_KEPT, &spec->buffers[index].from);
	struct kept *kept = name->kept;

	if (!check_kept(run, name, err))
		return false;

	struct device *device = scheduler_of(kept->group)->device;
	if (run->kept_device && (run->kept_device != device || run->api != kept->api))
		return error_set(err, ERR_INVALID,
		                 "the job's kept buffers lie on different devices or APIs");
	if (spec->api != API_ANY && spec->api != kept->api)
		return error_set(err, ERR_INVALID, "\"%s\" is kept by %s, but this job runs on %s",
		                 name->text, api_names[kept->api], api_names[spec->api]);
	if (run_exported(run) && kept->api != API_CUDA)
		return error_set(err, ERR_UNSUPPORTED,
		                 "\"%s\" is kept by %s, and only CUDA's buffers can be exported",
		                 name->text, api_names[kept->api]);
	run->kept_device = device;
	run->api = kept->api;
	run->buffers[index].from = kept->id;
	run->booking.has_runner |= !name->is_readonly;
	wire_put_number(key, kept->dtype * 2 + name->is_readonly);
	shape_append(key, (struct shape){kept->sides, kept->rank});
	return true;
}

static bool adopt_kept(const struct run *run, struct buffer_spec *buffer, struct error *err)
{
	const struct name *name = run_find(run, NAME_KEPT, &buffer->from);
	const struct kept *kept = name->kept;
	struct shape shape = {
	        arena_copy(&run->prepared->arena, kept->sides, kept->rank * sizeof(*kept->sides)),
	        kept->rank};

	buffer->is_shared = name->is_readonly;
	buffer->is_readonly |= name->is_readonly;
	return buffer_adopt_layout(buffer, kept->dtype, shape, err) ||
	       buffer_locate_kept(buffer, err);
}

static bool is_device_region(const struct name *name)
{
	return name && name->region && name->region->device_bytes;
}

static bool reads_device_region(const struct run *run, const struct buffer_spec *buffer)
{
	return buffer->source == SOURCE_REGION &&
	       is_device_region(run_find(run, NAME_REGION, &buffer->from));
}

static bool writes_device_region(const struct run *run, const struct buffer_spec *buffer)
{
	return buffer->output == OUTPUT_REGION &&
	       is_device_region(run_find(run, NAME_REGION, &buffer->to));
}

const struct name *data_find_device_region(const struct run *run)
{
	for (size_t i = 0; i < run->call->locks.count; i++)
		if (is_device_region(run->call->locks.locks[i].name))
			return run->call->locks.locks[i].name;
	return NULL;
}

/* Adds to the `key` which of the job's regions they are, since the plan depends on that. */
static bool find_device_regions(struct run *run, struct bytes *key, struct error *err)
{
	const struct job_spec *spec = &run->parsed->job;
	const struct name *name = data_find_device_region(run);

	wire_put_number(key, name != NULL);
	if (!name)
		return true;
	if (run->api == API_VULKAN)
		return error_set(err, ERR_UNSUPPORTED,
		                 "the region \"%s\" is CUDA's memory, but this job runs on Vulkan",
		                 name->text);
	run->api = API_CUDA;
	for (size_t i = 0; i < spec->n_buffers; i++)
		wire_put_number(key, 2 * reads_device_region(run, &spec->buffers[i]) +
		                             writes_device_region(run, &spec->buffers[i]));
	return true;
}

bool data_lies_on(const struct run *run, const struct device *device, struct error *err)
{
	const struct devices *devices = &core_of(run->call)->discovery.devices;

	for (size_t i = 0; i < run->call->locks.count; i++) {
		const struct name *name = run->call->locks.locks[i].name;

		if (!is_device_region(name))
			continue;

		const struct device *own =
		        devices_place(devices, name->region->device, &(enum api){API_CUDA}, err);
		if (!own)
			return error_prefix(err, "the region \"%s\": ", name->text);
		if (own != device)
			return error_set(err, ERR_INVALID,
			                 "the region \"%s\" lies on %s, but this job runs on %s",
			                 name->text, own->uuid, device->uuid);
	}
	return true;
}

static void set_prepared(struct run *run, struct prepared *prepared)
{
	prepared_release(run->prepared);
	run->prepared = prepared;
	run->spec = &prepared->spec;
}

static void instantiate(struct run *run, struct span key)
{
	set_prepared(run, prepared_create(run->parsed, run->values.list, key));
}

static bool settle(struct run *run, struct error *err)
{
	struct prepared *prepared = run->prepared;
	struct job_spec *spec = &prepared->spec;

	if (!job_adopt_data(spec, run->values.list, &prepared->arena, err))
		return false;
	for (struct buffer_spec *buffer = spec->buffers; buffer < spec->buffers + spec->n_buffers;
	     buffer++) {
		if (buffer->source == SOURCE_KEPT && !adopt_kept(run, buffer, err))
			return false;
		if (reads_device_region(run, buffer))
			buffer->from.is_on_device = true;
		buffer->to.is_on_device = writes_device_region(run, buffer);
	}
	prepared->is_settled = job_settle(spec, &prepared->arena, err);
	return prepared->is_settled;
}

/* Thousands of runs may get their turn together, and each copies a job that is not built yet. */
static bool copy_job(struct run *run, struct span key, struct error *err)
{
	if (run->handle && !call_has_room(run->call, err))
		return false;
	instantiate(run, key);

	bool ok = settle(run, err);
	call_hold_bytes(run->call, run->handle ? run->prepared->arena.size : 0);
	return ok;
}

static bool find_prepared(struct run *run, struct bytes *key, struct error *err)
{
	const struct job_spec *spec = &run->parsed->job;

	run->api = spec->api;
	run->kept_device = NULL;
	for (size_t i = 0; i < spec->n_buffers; i++)
		if (spec->buffers[i].source == SOURCE_KEPT && !find_kept(run, i, key, err))
			return buffer_locate_kept(&spec->buffers[i], err);
	if (!find_device_regions(run, key, err))
		return false;
	values_append_sizes(key, spec, run->values.list);

	struct prepared *built =
	        run->handle ? handle_find_built(run->handle, bytes_span(key), NULL) : NULL;
	if (built)
		set_prepared(run, prepared_hold(built));
	else if (run->handle || !run->prepared)
		return copy_job(run, bytes_span(key), err);
	return run->prepared->is_settled || settle(run, err);
}

static struct range range_of(const struct named_data *data, uint64_t size)
{
	return (struct range){data->offset, data->offset + size};
}

/* A writer reads nothing, but must not write to a file that was to be replaced. */
static bool check_region(const struct run *run, const struct name *name, struct range range,
                         bool writes, struct error *err)
{
	const struct region *region = name->region;

	if (!region)
		return error_set(err, ERR_INVALID, "no region \"%s\" is attached", name->text);
	if (writes && !region->can_write)
		return error_set(
		        err, ERR_INVALID,
		        "the region \"%s\" is read-only, sealed against writing or append-only",
		        name->text);
	if (!writes && !region->can_read)
		return error_set(err, ERR_INVALID, "the region \"%s\" is write-only", name->text);
	return check_unmarked(run, name, writes ? (struct range){0} : range, err);
}

static bool resolve_region(struct run *run, const struct named_data *data, uint64_t size,
                           bool writes, uint64_t *id, struct error *err)
{
	const struct name *name = run_find(run, NAME_REGION, data);

	if (!check_region(run, name, range_of(data, size), writes, err))
		return false;
	if (is_device_region(name) && data->offset + size > name->region->device_bytes)
		return error_set(err, ERR_INVALID,
		                 "the region \"%s\" has %" PRIu64
		                 " bytes, and the buffer needs %" PRIu64 " from byte %" PRIu64
		                 " on",
		                 name->text, name->region->device_bytes, size, data->offset);
	*id = name->region->id;
	run->region_bytes += is_device_region(name) ? 0 : size;
	run->booking.writes_regions |= writes;
	locks_note_range(&run->call->locks, name, range_of(data, size), writes);
	return true;
}

/* With its gaps, which the runner writes too. */
static bool resolve_home(struct run *run, const struct buffer_spec *buffer, struct error *err)
{
	const struct named_data *home = buffer_home(buffer);
	const struct name *name = run_find(run, NAME_REGION, home);
	struct range range = {home->offset - DEVICE_REGION_GAP,
	                      home->offset + buffer->size + DEVICE_REGION_GAP};

	run->booking.writes_regions = true;
	locks_note_range(&run->call->locks, name, range, true);
	return range.end <= name->region->device_bytes ||
	       error_set(err, ERR_INVALID,
	                 "the region \"%s\" has %" PRIu64 " bytes, and the buffer needs %" PRIu64
	                 " with the gap after it",
	                 name->text, name->region->device_bytes, range.end);
}

static bool resolve_buffer(struct run *run, size_t index, struct error *err)
{
	const struct buffer_spec *buffer = &run->spec->buffers[index];
	struct run_buffer *own = &run->buffers[index];

	if (buffer->source == SOURCE_VAR)
		own->from = run->values.list[buffer->var.index].offset;
	if (buffer->source == SOURCE_REGION &&
	    !resolve_region(run, &buffer->from, buffer->size, false, &own->from, err))
		return error_locate(err, "buffers.%s.region", buffer->name);
	if (buffer->output == OUTPUT_REGION &&
	    !resolve_region(run, &buffer->to, buffer->size, true, &own->to, err))
		return error_locate(err, "buffers.%s.output", buffer->name);
	if (buffer_home(buffer) && !resolve_home(run, buffer, err))
		return error_locate(err, "buffers.%s.in_place", buffer->name);
	return true;
}

static bool count_descriptors(const struct run *run, struct error *err)
{
	const struct lock_set *set = &run->call->locks;
	size_t count = 0;

	for (const struct lock *lock = set->locks; lock && lock < set->locks + set->count; lock++)
		count += lock->name && (lock->name->kind == NAME_REGION || lock->name->is_readonly);
	for (size_t i = 0; set->count && i < run->spec->n_buffers; i++)
		count += buffer_is_newly_kept(&run->spec->buffers[i]) &&
		         run->spec->buffers[i].is_readonly;
	return count <= MAX_DESCRIPTORS_A_JOB ||
	       error_set(err, ERR_LIMIT,
	                 "a job takes at most %d regions or files, and read-only kept buffers "
	                 "count too",
	                 MAX_DESCRIPTORS_A_JOB);
}

bool data_resolve(struct run *run, struct error *err)
{
	struct bytes key = {0};
	bool ok = find_prepared(run, &key, err);

	bytes_free(&key);
	run->region_bytes = 0;
	for (size_t i = 0; ok && i < run->parsed->job.n_buffers; i++)
		ok = resolve_buffer(run, i, err);
	return ok && count_descriptors(run, err);
}

bool data_awaits_file(const struct run *run)
{
	const struct lock_set *set = &run->call->locks;

	for (const struct lock *lock = set->locks; lock && lock < set->locks + set->count; lock++)
		if (lock->name && lock->name->region && !lock->is_granted &&
		    !lock->name->region->can_pin)
			return true;
	return false;
}

bool data_may_follow(const struct run *run, const struct device *device)
{
	return run->booking.output_bytes <= MAX_EARLY_OUTPUT_BYTES &&
	       locks_may_follow(&run->call->locks, device);
}

static bool measure_outputs(const struct run *run, uint64_t *size, struct error *err)
{
	uint64_t limit = run->call->connection->user->limits->inline_output_bytes;

	for (size_t i = 0; i < run->spec->n_buffers; i++) {
		const struct buffer_spec *buffer = &run->spec->buffers[i];

		*size += output_is_inline(buffer->output) ? buffer->size : 0;
		if (output_is_inline(buffer->output) && *size > limit) {
			error_format(err, ERR_LIMIT,
			             "a reply holds at most %" PRIu64
			             " bytes of output (the limit `inline_output_bytes`); use a "
			             "file or a region",
			             limit);
			return error_locate(err, "buffers.%s.output", buffer->name);
		}
	}
	return true;
}

void data_unreserve(struct run *run)
{
	call_hold_bytes(run->call, -run->booking.output_bytes);
	run->booking.output_bytes = 0;
	for (size_t i = 0; i < run->parsed->job.n_buffers; i++) {
		const struct buffer_spec *buffer = &run->spec->buffers[i];

		if (run->buffers[i].keep)
			kept_unreserve(run->call->connection->user, buffer->size,
			               buffer->is_readonly);
		run->buffers[i].keep = 0;
	}
}

bool data_reserve(struct run *run, struct error *err)
{
	struct connection *connection = run->call->connection;
	uint64_t output_bytes = run_exported(run) ? sizeof(struct export_layout) : 0;

	if (!measure_outputs(run, &output_bytes, err))
		return false;
	for (size_t i = 0; i < run->parsed->job.n_buffers; i++) {
		const struct buffer_spec *buffer = &run->spec->buffers[i];

		run->booking.request.keeps |= buffer->keep.name && !buffer->is_readonly;
		if (!buffer_is_newly_kept(buffer))
			continue;
		if (!kept_reserve(connection->user, buffer, err)) {
			data_unreserve(run);
			return error_locate(err, "buffers.%s.keep", buffer->name);
		}
		run->buffers[i].keep = ++connection->names.runners->last_id;
	}
	run->booking.output_bytes = output_bytes;
	call_hold_bytes(run->call, output_bytes);
	return true;
}

bool data_convert_values(struct run *run)
{
	struct plan_run *own = &run->booking.run;
	size_t count = run->prepared->plan.n_values;
	uint64_t *elements = ARENA_NEW(&run->call->arena, uint64_t, count);

	own->values = elements;
	own->n_values = count;
	return prepared_convert(run->prepared, run->values.list, elements);
}

bool data_fit_device(struct run *run, struct error *err)
{
	const struct device_info *device = &run->device->views[run->api];
	struct span key = run->prepared->key;

	if (!run->prepared->id)
		return true;

	struct prepared *built = run->prepared->device == device
	                                 ? run->prepared
	                                 : handle_find_built(run->handle, key, device);
	if (built) {
		set_prepared(run, prepared_hold(built));
		if (data_convert_values(run))
			return true;
	}
	return copy_job(run, run->prepared->key, err);
}

void data_take_sizes(struct run *run)
{
	if (run->handle && !run->prepared)
		instantiate(run, (struct span){0});
}

bool data_check(const struct run *run, struct error *err)
{
	for (size_t i = 0; run->call->locks.count && i < run->spec->n_buffers; i++) {
		const struct buffer_spec *buffer = &run->spec->buffers[i];

		if (buffer->source == SOURCE_KEPT &&
		    !check_kept(run, run_find(run, NAME_KEPT, &buffer->from), err))
			return buffer_locate_kept(buffer, err);
		if (buffer->source == SOURCE_REGION &&
		    !check_unmarked(run, run_find(run, NAME_REGION, &buffer->from),
		                    range_of(&buffer->from, buffer->size), err))
			return error_locate(err, "buffers.%s.region", buffer->name);
	}
	return true;
}

/* Its id is 0 if the name needs none. */
static struct descriptor descriptor_of(const struct name *name)
{
	if (is_device_region(name))
		return (struct descriptor){MESSAGE_DEVICE_REGION, name->region->id,
		                           name->region->fd, name->region->device_bytes};
	if (name && name->region)
		return (struct descriptor){name->region->can_pin ? MESSAGE_PINNED_REGION
		                                                 : MESSAGE_REGION,
		                           name->region->id, .fd = name->region->fd};
	if (name && name->is_readonly)
		return (struct descriptor){MESSAGE_SHARED, name->kept->id, .fd = name->kept->fd};
	return (struct descriptor){0};
}

bool data_is_provided(const struct run *run, const struct runner *runner)
{
	for (size_t i = 0; i < run->call->locks.count; i++) {
		uint64_t id = descriptor_of(run->call->locks.locks[i].name).id;

		if (id && !runner_has_descriptor(runner, id))
			return false;
	}
	return true;
}

bool data_provide(const struct run *run, struct runner *runner, struct error *err)
{
	for (size_t i = 0; i < run->call->locks.count; i++) {
		struct descriptor descriptor = descriptor_of(run->call->locks.locks[i].name);

		if (descriptor.id && !runner_provide_descriptor(runner, descriptor, err))
			return false;
	}
	return true;
}
