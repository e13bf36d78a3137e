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

static bool check_undoubted(const struct job *job, const struct resource *resource,
                            struct error *err)
{
	return !resources_in_doubt(&job->call->connection->resources, resource,
	                           job->call->offset) ||
	       error_set(err, ERR_LOST,
	                 "a request sent before this one was refused, and may have been meant to "
	                 "replace \"%s\"",
	                 resource->name);
}

static bool check_unspoiled(const struct job *job, const struct resource *resource, uint64_t start,
                            uint64_t end, struct error *err)
{
	const struct spoil *spoil = &resource->spoil;

	return job->call->offset >= spoil->horizon ||
	       MAX(start, spoil->start) >= MIN(end, spoil->end) ||
	       error_set(err, ERR_LOST,
	                 "a job sent before this one was to write \"%s\", and failed",
	                 resource->name);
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

	if (!check_kept(resource, err) || !check_undoubted(job, resource, err) ||
	    !check_unspoiled(job, resource, 0, UINT64_MAX, err))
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
	if (!check_undoubted(job, resource, err))
		return false;
	data->id = region->id;
	job->region_bytes += size;
	job->writes_regions |= writes;
	return writes || check_unspoiled(job, resource, data->offset, data->offset + size, err);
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

static void mend_spoil(struct spoil *spoil, uint64_t start, uint64_t end)
{
	if (start <= spoil->start && end > spoil->start)
		spoil->start = end;
	if (end >= spoil->end && start < spoil->end)
		spoil->end = start;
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

		if (buffer->output == OUTPUT_REGION)
			mend_spoil(&find(job, RESOURCE_REGION, &buffer->to)->spoil,
			           buffer->to.offset, buffer->to.offset + buffer->size);
		if (buffer->keep.name && buffer->source == SOURCE_KEPT)
			kept[i] = find(job, RESOURCE_KEPT, &buffer->from)->kept;
		else if (buffer->keep.name)
			kept[i] = kept_create(runner, job->call->connection->user, buffer);
		if (kept[i])
			kept_unname(kept[i]);
	}
	for (size_t i = 0; i < spec->n_buffers; i++) {
		if (!kept[i])
			continue;
		struct resource *resource = find(job, RESOURCE_KEPT, &spec->buffers[i].keep);
		kept_name(kept[i], resource, &spec->buffers[i]);
		resource->named_at = job->call->offset;
	}
	job->reserved_bytes = 0;
}

static void spoil(const struct job *job, struct resource *resource, uint64_t start, uint64_t end)
{
	struct spoil *spoil = &resource->spoil;
	bool adds_to_earlier = job->call->offset < spoil->horizon && spoil->start < spoil->end;
	/* Whoever cancels a job knows from then on that it has written nothing. */
	uint64_t horizon = job->cancelled && !job->has_launched ? job->cancelled_at : OPEN_HORIZON;

	if (adds_to_earlier)
		*spoil = (struct spoil){MIN(start, spoil->start), MAX(end, spoil->end),
		                        MAX(horizon, spoil->horizon)};
	else
		*spoil = (struct spoil){start, end, horizon};
	if (horizon == OPEN_HORIZON)
		awareness_await(job->call->connection);
}

/* Until there is a plan, any step may write any buffer. */
static bool may_write(const struct job *job, const struct resource *resource)
{
	if (!job->is_parsed)
		return true;
	for (size_t i = 0; i < job->spec.n_buffers; i++) {
		const struct buffer_spec *buffer = &job->spec.buffers[i];

		if (buffer->source == SOURCE_KEPT && !strcmp(buffer->from.name, resource->name) &&
		    (job->plan.size ? plan_writes(bytes_span(&job->plan), i) : job->spec.n_steps))
			return true;
	}
	return false;
}

static void spoil_region(const struct job *job, struct resource *resource)
{
	if (!job->is_settled) {
		spoil(job, resource, 0, UINT64_MAX);
		return;
	}
	for (size_t i = 0; i < job->spec.n_buffers; i++) {
		const struct buffer_spec *buffer = &job->spec.buffers[i];

		if (buffer->output == OUTPUT_REGION && !strcmp(buffer->to.name, resource->name))
			spoil(job, resource, buffer->to.offset, buffer->to.offset + buffer->size);
	}
}

static void spoil_kept(const struct job *job, const struct claim *claim)
{
	struct resource *resource = claim->resource;
	bool in_place = resource->kept && may_write(job, resource);

	if ((in_place && job->has_launched) || (!resource->kept && claim->is_replaced))
		kept_lose(resource);
	else if (in_place || claim->is_replaced)
		spoil(job, resource, 0, UINT64_MAX);
}

void job_data_spoil(struct job *job)
{
	const struct turn *turn = &job->call->turn;

	user_give_back(job->call->connection->user, HOLDING_KEPT_BYTES, job->reserved_bytes);
	job->reserved_bytes = 0;
	for (const struct claim *claim = turn->claims; claim < turn->claims + turn->n_claims;
	     claim++) {
		if (claim->resource && claim->kind == RESOURCE_KEPT)
			spoil_kept(job, claim);
		else if (claim->resource && claim->is_replaced)
			spoil_region(job, claim->resource);
	}
}

static bool is_needed(const struct job *job, const struct resource *resource)
{
	return resource->is_lost && resource->claims &&
	       resource->claims->turn == &job->call->turn && !resource->claims->is_replaced;
}

void job_data_print_lost(const struct job *job, struct bytes *out)
{
	struct resource *resource = job->call->connection->resources.tables[RESOURCE_KEPT];
	size_t count = 0;

	for (; resource; resource = resource->hh.next) {
		if (!resource->is_newly_lost && !is_needed(job, resource))
			continue;
		bytes_append_string(out, count++ ? "," : ",\"lost\":[");
		json_print_string(out, resource->name);
		resource->is_newly_lost = false;
	}
	bytes_append_string(out, count ? "]" : "");
}
