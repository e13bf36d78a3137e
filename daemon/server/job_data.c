#include "daemon/server/job_data.h"

#include "daemon/server/kept.h"
#include "daemon/server/regions.h"
#include "daemon/server/server.h"

enum { CLAIMS_A_BUFFER = 4 };

static void add_claim(struct call *call, size_t room, const char *name, struct claim claim)
{
	struct turn *turn = &call->turn;

	if (!name || strlen(name) > MAX_DATA_NAME_BYTES)
		return;
	if (!turn->claims)
		turn->claims = ARENA_NEW(&call->arena, struct claim, room);
	claim.name = arena_string(&call->arena, name);
	turn->claims[turn->n_claims++] = claim;
}

void job_data_claim(struct call *call, const cJSON *json)
{
	const cJSON *buffers = json_get(json, "buffers");
	size_t count =
	        MIN((size_t)cJSON_GetArraySize(buffers), call->server->options->limits.buffers);
	const cJSON *buffer = count ? buffers->child : NULL;
	size_t room = count * CLAIMS_A_BUFFER;

	for (size_t i = 0; i < count; i++, buffer = buffer->next) {
		add_claim(call, room, json_get_string(buffer, "region"),
		          (struct claim){.kind = RESOURCE_REGION});
		add_claim(
		        call, room, json_get_string(json_get(buffer, "output"), "region"),
		        (struct claim){RESOURCE_REGION, .is_exclusive = true, .is_replaced = true});
		add_claim(call, room, json_get_string(buffer, "from"),
		          (struct claim){RESOURCE_KEPT, .is_exclusive = true});
		add_claim(call, room, json_get_string(buffer, "keep"),
		          (struct claim){RESOURCE_KEPT, .is_exclusive = true, .is_replaced = true});
	}
}

static struct resource *find(const struct job *job, enum resource_kind kind,
                             const struct named_data *data)
{
	return resources_find(&job->call->connection->resources, kind, data->name);
}

static bool needs_stamp(const struct buffer_spec *buffer)
{
	return buffer->source == SOURCE_REGION && !buffer->is_stamp_given;
}

void job_data_stamp(struct job *job)
{
	for (size_t i = 0; i < job->spec.n_buffers; i++) {
		struct buffer_spec *buffer = &job->spec.buffers[i];
		const struct resource *resource =
		        needs_stamp(buffer) ? find(job, RESOURCE_REGION, &buffer->from) : NULL;

		if (resource && resource->region)
			buffer->stamp = region_stamp(resource->region);
	}
}

/* A job expects a file as the requests ahead of it have attached or written it. */
static void update_stamp(const struct job *job, struct buffer_spec *buffer)
{
	const struct region *region = find(job, RESOURCE_REGION, &buffer->from)->region;

	if (region->stamped_at >= job->received_at)
		buffer->stamp = region->stamp;
}

static bool check_unmarked(const struct job *job, const struct resource *resource,
                           struct range range, struct error *err)
{
	const struct call *call = job->call;
	uint64_t error = marks_find(&resource->marks, call->blankets.contents, range);

	if (resource->region)
		error = MAX(error, marks_find(&resource->region->replacements, call->blankets.files,
		                              ALL_BYTES));
	return call_has_read_error(call, error, resource->name, err);
}

static bool check_kept(const struct resource *resource, struct error *err)
{
	if (resource->is_lost)
		return error_set(err, ERR_LOST,
		                 "\"%s\" was lost when an earlier job failed; make it again",
		                 resource->name);
	return resource->kept ||
	       error_set(err, ERR_INVALID, "no buffer is kept as \"%s\" on this connection",
	                 resource->name);
}

static bool resolve_kept(struct job *job, struct buffer_spec *buffer, struct error *err)
{
	const struct resource *resource = find(job, RESOURCE_KEPT, &buffer->from);
	const struct kept *kept = resource->kept;

	if (!check_kept(resource, err) || !check_unmarked(job, resource, ALL_BYTES, err))
		return false;
	if (job->home && (job->home != kept->runner->device || job->api != kept->runner->api))
		return error_set(err, ERR_INVALID,
		                 "the job's kept buffers lie on different devices or APIs");
	if (job->spec.api != API_ANY && job->spec.api != kept->runner->api)
		return error_set(err, ERR_INVALID, "\"%s\" is kept by %s, but this job runs on %s",
		                 resource->name, api_names[kept->runner->api],
		                 api_names[job->spec.api]);
	job->home = kept->runner->device;
	job->api = kept->runner->api;
	buffer->from.id = kept->id;

	struct shape shape = {
	        arena_copy(&job->call->arena, kept->sides, kept->rank * sizeof(*kept->sides)),
	        kept->rank};
	return buffer_adopt_layout(buffer, kept->dtype, shape, err);
}

static bool resolve_region(struct job *job, struct named_data *data, uint64_t size, bool writes,
                           struct error *err)
{
	const struct resource *resource = find(job, RESOURCE_REGION, data);
	const struct region *region = resource->region;

	if (!region)
		return error_set(err, ERR_INVALID, "no region \"%s\" is attached", data->name);
	if (writes && !region->can_write)
		return error_set(
		        err, ERR_INVALID,
		        "the region \"%s\" is read-only, sealed against writing or append-only",
		        data->name);
	if (!writes && !region->can_read)
		return error_set(err, ERR_INVALID, "the region \"%s\" is write-only", data->name);
	data->id = region->id;
	job->region_bytes += size;
	job->writes_regions |= writes;

	struct range read = {data->offset, data->offset + (writes ? 0 : size)};
	return check_unmarked(job, resource, read, err);
}

static bool reserve_kept(struct job *job, struct buffer_spec *buffer, struct error *err)
{
	job->keeps = true;
	if (buffer->source == SOURCE_KEPT)
		return true;
	if (!user_take(job->call->connection->user, HOLDING_KEPT_BYTES, buffer->size, err))
		return false;
	job->reserved_bytes += buffer->size;
	buffer->keep.id = ++job->call->server->last_id;
	return true;
}

static bool resolve_settled(struct job *job, struct buffer_spec *buffer, struct error *err)
{
	if (buffer->source == SOURCE_REGION &&
	    !resolve_region(job, &buffer->from, buffer->size, false, err))
		return error_locate(err, "buffers.%s.region", buffer->name);
	if (needs_stamp(buffer))
		update_stamp(job, buffer);
	if (buffer->output == OUTPUT_REGION &&
	    !resolve_region(job, &buffer->to, buffer->size, true, err))
		return error_locate(err, "buffers.%s.output", buffer->name);
	if (buffer->keep.name && !reserve_kept(job, buffer, err))
		return error_locate(err, "buffers.%s.keep", buffer->name);
	return true;
}

static bool count_regions(const struct turn *turn, struct error *err)
{
	size_t count = 0;

	for (size_t i = 0; i < turn->n_claims; i++)
		count += turn->claims[i].resource && turn->claims[i].kind == RESOURCE_REGION;
	return count <= MAX_REGIONS_A_JOB ||
	       error_set(err, ERR_LIMIT, "a job takes at most %d regions or files",
	                 MAX_REGIONS_A_JOB);
}

bool job_data_resolve(struct job *job, struct error *err)
{
	struct job_spec *spec = &job->spec;

	for (size_t i = 0; i < spec->n_buffers; i++)
		if (spec->buffers[i].source == SOURCE_KEPT &&
		    !resolve_kept(job, &spec->buffers[i], err))
			return error_locate(err, "buffers.%s.from", spec->buffers[i].name);
	if (!job_settle(spec, &job->call->arena, err))
		return false;
	job->is_settled = true;
	for (size_t i = 0; i < spec->n_buffers; i++)
		if (!resolve_settled(job, &spec->buffers[i], err))
			return false;
	return count_regions(&job->call->turn, err);
}

bool job_data_is_intact(const struct job *job, struct error *err)
{
	for (size_t i = 0; job->home && i < job->spec.n_buffers; i++) {
		const struct buffer_spec *buffer = &job->spec.buffers[i];

		if (buffer->source == SOURCE_KEPT &&
		    !check_kept(find(job, RESOURCE_KEPT, &buffer->from), err))
			return error_locate(err, "buffers.%s.from", buffer->name);
	}
	return true;
}

static const struct region *claimed_region(const struct job *job, size_t index)
{
	const struct resource *resource = job->call->turn.claims[index].resource;

	return resource ? resource->region : NULL;
}

bool job_data_needs_new_regions(const struct job *job, const struct runner *runner)
{
	for (size_t i = 0; i < job->call->turn.n_claims; i++)
		if (claimed_region(job, i) &&
		    !runner_has_region(runner, claimed_region(job, i)->id))
			return true;
	return false;
}

bool job_data_provide(const struct job *job, struct runner *runner, struct error *err)
{
	for (size_t i = 0; i < job->call->turn.n_claims; i++) {
		const struct region *region = claimed_region(job, i);

		if (region &&
		    !runner_provide_region(runner, region->id, region->fd, region->can_pin, err))
			return false;
	}
	return true;
}

/* Until there is a plan, any step may write any buffer. */
static bool may_write(const struct job *job, size_t index)
{
	return job->spec.buffers[index].source == SOURCE_KEPT &&
	       (job->plan.size ? plan_writes(bytes_span(&job->plan), index, job->doubts_const)
	                       : job->spec.n_steps);
}

/* A job that fails early may not know the size yet. */
static struct range output_range(const struct buffer_spec *buffer)
{
	uint64_t start = buffer->to.offset;
	uint64_t size;
	bool is_known = buffer->has_dtype && buffer->has_shape &&
	                shape_size(buffer->shape, buffer->dtype, &size);

	return (struct range){start, is_known ? start + size : ALL_BYTES.end};
}

/* Calls `visit` with each part of a region or kept buffer that the job writes if it succeeds. */
static void visit_writes(const struct job *job,
                         void (*visit)(const struct call *call, struct resource *resource,
                                       struct range range))
{
	for (size_t i = 0; i < job->spec.n_buffers; i++) {
		const struct buffer_spec *buffer = &job->spec.buffers[i];

		if (buffer->output == OUTPUT_REGION)
			visit(job->call, find(job, RESOURCE_REGION, &buffer->to),
			      output_range(buffer));
		if (buffer->keep.name)
			visit(job->call, find(job, RESOURCE_KEPT, &buffer->keep), ALL_BYTES);
		if (may_write(job, i))
			visit(job->call, find(job, RESOURCE_KEPT, &buffer->from), ALL_BYTES);
	}
}

static void note_write(UNUSED const struct call *call, struct resource *resource,
                       UNUSED struct range range)
{
	if (resource->region)
		region_note_write(resource->region);
}

static void clear_marks(const struct call *call, struct resource *resource, struct range range)
{
	marks_clear(&resource->marks, call->blankets.contents, range);
}

static void add_mark(const struct call *call, struct resource *resource, struct range range)
{
	if (resource->region || resource->kept)
		marks_add(&resource->marks, range, call->error);
}

void job_data_mark(const struct job *job)
{
	if (!job->call->marks_all)
		visit_writes(job, add_mark);
	if (job->has_launched)
		visit_writes(job, note_write);
}

void job_data_commit(struct job *job, struct runner *runner)
{
	const struct job_spec *spec = &job->spec;

	if (!job->call->turn.n_claims)
		return;

	/* All buffers leave their old names before any takes a new one, so two may swap. */
	struct kept **kept = ARENA_NEW(&job->call->arena, struct kept *, spec->n_buffers);
	for (size_t i = 0; i < spec->n_buffers; i++) {
		const struct buffer_spec *buffer = &spec->buffers[i];

		if (buffer->keep.name && buffer->source == SOURCE_KEPT)
			kept[i] = find(job, RESOURCE_KEPT, &buffer->from)->kept;
		else if (buffer->keep.name)
			kept[i] = kept_create(runner, job->call->connection->user, buffer);
		if (kept[i])
			kept_unname(kept[i]);
	}
	for (size_t i = 0; i < spec->n_buffers; i++)
		if (kept[i])
			kept_name(kept[i], find(job, RESOURCE_KEPT, &spec->buffers[i].keep),
			          &spec->buffers[i]);
	visit_writes(job, clear_marks);
	visit_writes(job, note_write);
	job->reserved_bytes = 0;
}

void job_data_lose(struct job *job)
{
	const struct turn *turn = &job->call->turn;

	user_give_back(job->call->connection->user, HOLDING_KEPT_BYTES, job->reserved_bytes);
	job->reserved_bytes = 0;
	for (size_t i = 0; job->has_launched && i < job->spec.n_buffers; i++)
		if (may_write(job, i))
			kept_lose(find(job, RESOURCE_KEPT, &job->spec.buffers[i].from));
	for (size_t i = 0; i < turn->n_claims; i++) {
		const struct claim *claim = &turn->claims[i];

		if (claim->resource && claim->kind == RESOURCE_KEPT && claim->is_replaced &&
		    !claim->resource->kept)
			kept_lose(claim->resource);
	}
}

/* A list of names in an error's data. Without any, it is left out. */
struct name_list {
	struct bytes *out;
	const char *key;
	bool is_open;
};

static void list_name(struct name_list *list, const char *name)
{
	if (list->is_open)
		bytes_append_string(list->out, ",");
	else
		bytes_printf(list->out, ",\"%s\":[", list->key);
	list->is_open = true;
	json_print_string(list->out, name);
}

static void end_list(const struct name_list *list)
{
	bytes_append_string(list->out, list->is_open ? "]" : "");
}

/* Those that the job needed, and those that no error has told of yet. */
static void print_lost(const struct job *job, struct name_list list)
{
	struct resources *resources = &job->call->connection->resources;
	const struct turn *turn = &job->call->turn;

	for (size_t i = 0; i < turn->n_claims; i++) {
		const struct resource *resource = turn->claims[i].resource;

		if (resource && resource->is_lost && !resource->is_newly_lost &&
		    turn->claims[i].is_granted && !turn->claims[i].is_replaced)
			list_name(&list, resource->name);
	}
	/* A notification's error reaches nobody, so it leaves the news for the next one. */
	if (resources->may_have_newly_lost && job->call->id) {
		for (struct resource *resource = resources->tables[RESOURCE_KEPT]; resource;
		     resource = resource->hh.next) {
			if (resource->is_newly_lost)
				list_name(&list, resource->name);
			resource->is_newly_lost = false;
		}
		resources->may_have_newly_lost = false;
	}
	end_list(&list);
}

static void print_unwritten(const struct job *job, struct name_list list)
{
	for (size_t i = 0; i < job->spec.n_buffers; i++) {
		const struct buffer_spec *buffer = &job->spec.buffers[i];
		const char *keep = buffer->keep.name;

		if (keep)
			list_name(&list, keep);
		if (may_write(job, i) && (!keep || strcmp(keep, buffer->from.name) != 0))
			list_name(&list, buffer->from.name);
	}
	end_list(&list);
}

void job_data_print_lost(const struct job *job, struct bytes *out)
{
	/* An early answer must not tell of what the jobs ahead of it are about to report. */
	if (job->state == JOB_ENDED)
		print_lost(job, (struct name_list){out, .key = "lost"});
	if (!job->call->marks_all)
		print_unwritten(job, (struct name_list){out, .key = "unwritten"});
}
