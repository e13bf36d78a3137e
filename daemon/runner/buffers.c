#include "daemon/runner/buffers.h"

#include <inttypes.h>

#include "daemon/runner/objects.h"
#include "daemon/runner/readonly.h"
#include "daemon/runner/views.h"
#include "protocol/limits.h"

static struct mapped_region *source_region(const struct job *job, size_t index)
{
	return job->plan->buffers[index].source == SOURCE_REGION
	               ? regions_find(&job->executor->regions, job->run.buffers[index].from)
	               : NULL;
}

static struct mapped_region *output_region(const struct job *job, size_t index)
{
	return job->plan->buffers[index].output == OUTPUT_REGION
	               ? regions_find(&job->executor->regions, job->run.buffers[index].to)
	               : NULL;
}

/* Whether the output is where it belongs once the job has computed. */
static bool is_stored_already(const struct job *job, size_t index)
{
	const struct plan_buffer *buffer = &job->plan->buffers[index];

	if (!buffer->is_in_place || !buffer->is_to_device || buffer->source == SOURCE_VIEW)
		return job->buffers[index].is_stored;
	return !buffer->is_from_device || (source_region(job, index) == output_region(job, index) &&
	                                   buffer->from_offset == buffer->to_offset);
}

/* Not one in place: an earlier job may still be at work there. */
static bool may_prefetch(const struct plan *plan, const struct plan_buffer *buffer)
{
	return buffer->source == SOURCE_REGION && !buffer->is_in_place && !pack_takes(plan, buffer);
}

static bool pin(const struct job *job, size_t index, struct mapped_region *region, uint64_t offset)
{
	const struct plan_buffer *buffer = &job->plan->buffers[index];

	if (!region)
		return true;
	return pack_takes(job->plan, buffer) ? region->can_pin
	                                     : region_is_pinned(region, offset, buffer->size);
}

bool buffers_pin(const struct job *job)
{
	bool has_all = true;

	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		has_all &= pin(job, i, source_region(job, i), job->plan->buffers[i].from_offset);
		has_all &= pin(job, i, output_region(job, i), job->plan->buffers[i].to_offset);
	}
	return has_all;
}

bool buffers_have_uploads(const struct job *job)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++)
		if (may_prefetch(job->plan, &job->plan->buffers[i]))
			return true;
	return false;
}

/* A pack that is full leaves small buffers to blocks. */
static bool may_have_block(const struct job *job, size_t index)
{
	return !pack_takes(job->plan, &job->plan->buffers[index]) ||
	       job->loaded->pack_bytes > MAIN_PACK_BYTES;
}

static bool overwrites_input(const struct job *job, size_t index)
{
	const struct plan_buffer *output = &job->plan->buffers[index];

	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		const struct plan_buffer *input = &job->plan->buffers[i];

		if (input->source == SOURCE_REGION &&
		    region_is_same_file(source_region(job, i), output_region(job, index)) &&
		    MAX(input->from_offset, output->to_offset) <
		            MIN(input->from_offset + input->size, output->to_offset + output->size))
			return true;
	}
	return false;
}

/* A job ahead could write the same bytes later. And this one must stay fit to run again. */
static bool may_store_eagerly(const struct job *job, size_t index)
{
	const struct plan_buffer *buffer = &job->plan->buffers[index];

	return buffer->is_eager && job->is_first && buffer->size <= MAX_EAGER_BYTES &&
	       !buffer->is_to_device && !pack_takes(job->plan, buffer) &&
	       !overwrites_input(job, index) &&
	       region_is_pinned(output_region(job, index), buffer->to_offset, buffer->size);
}

bool buffers_have_downloads(const struct job *job)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++)
		if (job->plan->buffers[i].output == OUTPUT_REGION && may_have_block(job, i) &&
		    !is_stored_already(job, i) && !may_store_eagerly(job, i))
			return true;
	return false;
}

bool buffers_stream_outputs(const struct job *job)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &job->plan->buffers[i];
		struct mapped_region *region = output_region(job, i);

		if (output_leaves_device(buffer) && may_have_block(job, i) &&
		    !(region && region_is_pinned(region, buffer->to_offset, buffer->size)))
			return true;
	}
	return false;
}

bool buffers_allow_repeat(const struct job *job)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &job->plan->buffers[i];

		if ((buffer->source == SOURCE_KEPT && !buffer->is_shared) ||
		    (buffer->output == OUTPUT_REGION && overwrites_input(job, i)))
			return false;
	}
	return !job->loaded->works_in_region;
}

static bool blame(struct job *job, size_t index)
{
	job->outcome.buffer = index;
	return false;
}

static bool explain_shortage(const struct job *job, size_t index, struct error *err)
{
	if (err->kind == ERR_OUT_OF_MEMORY)
		error_format(err, ERR_OUT_OF_MEMORY,
		             "the device has no room for a buffer of %" PRIu64
		             " bytes; the job needs %" PRIu64 " of its %" PRIu64
		             ", of which kept buffers and other users hold some",
		             job->plan->buffers[index].size, plan_buffer_bytes(job->plan),
		             job->executor->context->info.memory_bytes);
	return false;
}

static bool has_own_block(const struct plan_buffer *buffer)
{
	return (buffer->source != SOURCE_KEPT && !buffer->is_in_place) || buffer->is_kept;
}

static enum block_use use_of(const struct plan *plan, size_t index)
{
	const struct plan_buffer *buffer = &plan->buffers[index];

	if (buffer->is_kept)
		return buffer->is_readonly ? BLOCK_SHARED : BLOCK_KEPT;
	return buffer->is_exposed || plan_guards(plan, index) ? BLOCK_GUARDED : BLOCK_PLAIN;
}

static bool place(struct job *job, size_t index, bool is_patient, struct error *err)
{
	struct executor *executor = job->executor;
	const struct plan_buffer *buffer = &job->plan->buffers[index];

	if (buffer->is_exported &&
	    !keep_make_shareable(&executor->keep, job->run.buffers[index].from, err))
		return error_prefix(err, "a buffer is copied when it is first exported: ");

	struct block *block = has_own_block(buffer)
	                              ? pool_take(&executor->pool, buffer->size,
	                                          use_of(job->plan, index), is_patient, err)
	                              : keep_find(&executor->keep, job->run.buffers[index].from,
	                                          buffer->size, err);

	if (!block)
		return explain_shortage(job, index, err) || blame(job, index);
	job->buffers[index].slice = block->slice;
	job->buffers[index].block = buffer->is_alias && !buffer->is_kept ? NULL : block;
	return true;
}

/* The client may have written the gaps since the last job, so their margins are filled anew. */
static void place_in_region(struct job *job, size_t index)
{
	const struct plan_buffer *buffer = &job->plan->buffers[index];
	struct block *block = ARENA_NEW(&job->arena, struct block, 1);

	block->slice = buffer->is_from_device ? (struct slice){source_region(job, index)->device,
	                                                       buffer->from_offset, buffer->size}
	                                      : (struct slice){output_region(job, index)->device,
	                                                       buffer->to_offset, buffer->size};
	block->is_borrowed = true;
	job->buffers[index].slice = block->slice;
	job->buffers[index].block = block;
	job->buffers[index].is_uploaded = buffer->is_from_device;
}

/* Before anything runs, and again before anything is written. */
static bool check_regions(struct job *job, bool inputs_too, struct error *err)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &job->plan->buffers[i];

		if (inputs_too && buffer->source == SOURCE_REGION &&
		    !region_holds(source_region(job, i), buffer->from_offset, buffer->size, err))
			return blame(job, i);
		if (buffer->output != OUTPUT_REGION ||
		    (buffer->may_grow && !buffer->is_to_device) ||
		    region_holds(output_region(job, i), buffer->to_offset, buffer->size, err))
			continue;
		if (!inputs_too)
			error_format_prefix(err, "it was truncated while the job ran: ");
		return blame(job, i);
	}
	return true;
}

bool buffers_place(struct job *job, bool is_patient, struct error *err)
{
	bool ok = check_regions(job, true, err);

	for (size_t i = 0; ok && i < job->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &job->plan->buffers[i];

		if (!buffer->is_in_place)
			ok = pack_takes(job->plan, buffer) || place(job, i, is_patient, err);
		else if (buffer->source != SOURCE_VIEW)
			place_in_region(job, i);
	}
	if (ok)
		views_place(job);
	job->is_placed = ok;
	if (!ok && !is_patient) {
		buffers_release(job);
		job->outcome.buffer = NOWHERE;
	}
	return ok;
}

bool buffers_prefetch(struct job *job, struct error *err)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		struct placed_buffer *placed = &job->buffers[i];
		struct mapped_region *region = source_region(job, i);

		if (may_prefetch(job->plan, &job->plan->buffers[i]) &&
		    !region_copy(region, QUEUE_UPLOAD, TO_DEVICE, placed->slice,
		                 job->plan->buffers[i].from_offset, &placed->is_uploaded, err))
			return false;
	}
	return true;
}

static struct host_place source_of(const struct job *job, size_t index)
{
	const struct plan_buffer *buffer = &job->plan->buffers[index];

	if (buffer->source == SOURCE_REGION)
		return (struct host_place){NULL, source_region(job, index)->fd,
		                           buffer->from_offset};
	if (buffer->source == SOURCE_VAR)
		return (struct host_place){
		        (char *)job->run.data.data + job->run.buffers[index].from, -1, 0};
	return (struct host_place){job->data + buffer->from_offset, -1, 0};
}

static bool load_small(const struct job *job, size_t index, struct error *err)
{
	const struct plan_buffer *buffer = &job->plan->buffers[index];
	char *mirror = pack_mirror(job->pack, job->buffers[index].slice.offset);

	if (buffer->source == SOURCE_INLINE || buffer->source == SOURCE_VAR ||
	    buffer->source == SOURCE_REGION)
		return transfer_on_host(TO_DEVICE, mirror, buffer->size, source_of(job, index),
		                        err);
	if (buffer->source == SOURCE_FILL) {
		const char *element = source_of(job, index).memory;
		size_t element_size = dtype_size(buffer->dtype);

		for (size_t at = 0; at < buffer->size; at += element_size)
			memcpy(mirror + at, element, element_size);
	}
	return true;
}

/* A buffer that becomes read-only moves to a block that can be shared. */
static bool load_kept(const struct job *job, size_t index, struct error *err)
{
	struct executor *executor = job->executor;
	struct slice slice = job->buffers[index].slice;

	if (!job->plan->buffers[index].is_kept)
		return true;

	const struct block *old =
	        keep_find(&executor->keep, job->run.buffers[index].from, slice.size, err);
	return executor->context->backend->copy(executor->context, slice, old->slice, err);
}

static bool is_written_by_builtin(const struct plan *plan, size_t index)
{
	for (const struct plan_command *command = plan->commands;
	     command < plan->commands + plan->n_commands; command++) {
		const struct plan_binding *bindings = plan->bindings + command->first_binding;
		bool is_builtin = command->kind == COMMAND_GEMM ||
		                  (command->kind == COMMAND_LAUNCH &&
		                   command->launch.kernel >= plan->n_user_kernels);

		for (size_t i = 0; is_builtin && i < command->n_bindings; i++)
			if (bindings[i].buffer == index && bindings[i].is_written)
				return true;
	}
	return false;
}

static bool load_large(struct job *job, size_t index, struct error *err)
{
	struct executor *executor = job->executor;
	const struct backend *backend = executor->context->backend;
	const struct plan_buffer *buffer = &job->plan->buffers[index];
	struct placed_buffer *placed = &job->buffers[index];
	struct slice slice = placed->slice;
	struct slice words = slice_part(slice, 0, roundup(slice.size, sizeof(uint32_t)));

	if (!slice.size || placed->is_uploaded)
		return true;
	switch (buffer->source) {
	case SOURCE_KEPT:
		return load_kept(job, index, err);
	case SOURCE_VIEW:
		return true;
	case SOURCE_FILL:
		return transfer_fill(&executor->transfer, words, source_of(job, index).memory,
		                     dtype_size(buffer->dtype), err);
	case SOURCE_REGION:
		return region_copy(source_region(job, index), QUEUE_COMPUTE, TO_DEVICE, slice,
		                   buffer->from_offset, &placed->is_uploaded, err) &&
		       (placed->is_uploaded || transfer_stream(&executor->transfer, TO_DEVICE,
		                                               slice, source_of(job, index), err));
	case SOURCE_INLINE:
	case SOURCE_VAR:
		return transfer_stream(&executor->transfer, TO_DEVICE, slice, source_of(job, index),
		                       err);
	default:
		/* A tool does not see what built-in kernels write, so it has to see these zeros. */
		if (backend->clear_unseen && !is_written_by_builtin(job->plan, index))
			return backend->clear_unseen(executor->context, slice, err);
		return backend->fill(executor->context, words, 0, err);
	}
}

/* What did not fit into the pack gets a block after all. Nothing can change a shared block. */
static bool load(struct job *job, size_t index, struct error *err)
{
	const struct plan_buffer *buffer = &job->plan->buffers[index];
	struct placed_buffer *placed = &job->buffers[index];

	if (pack_holds(job->pack, placed->slice))
		return load_small(job, index, err);
	if (!placed->slice.memory && !place(job, index, true, err))
		return false;
	if (placed->block && !buffer->is_shared &&
	    !(load_large(job, index, err) && guard_block(&job->guard, placed->block, index, err)))
		return false;
	return !buffer->is_readonly || readonly_protect(job, index, err);
}

static void lay_out_pack(struct job *job)
{
	const struct plan *plan = job->plan;

	pack_begin(job->pack, plan);
	for (int exposed = true; exposed >= false; exposed--)
		for (size_t i = plan->n_buffers; i-- > 0;)
			if (plan->buffers[i].is_exposed == exposed &&
			    pack_takes(plan, &plan->buffers[i]))
				job->buffers[i].slice = pack_add(job->pack, &job->guard, i);
}

static bool load_range(struct job *job, size_t first, size_t end, struct error *err)
{
	for (size_t i = first; i < end; i++)
		if (!load(job, i, err) ||
		    (job->plan->buffers[i].source == SOURCE_REGION &&
		     !region_is_unchanged(source_region(job, i), job->run.buffers[i].stamp, err)))
			return blame(job, i);
	return true;
}

bool buffers_load(struct job *job, struct error *err)
{
	const struct plan *plan = job->plan;

	guard_begin(&job->guard, job->executor->context, plan, &job->arena);
	job->guard.is_chained = job->is_chained;
	if (job->pack)
		lay_out_pack(job);
	return load_range(job, 0, plan->n_job_buffers, err) && objects_encode(job, err) &&
	       load_range(job, plan->n_job_buffers, plan->n_buffers, err) &&
	       keep_back_up(&job->executor->keep, plan, &job->run, &job->backups, err);
}

bool buffers_store_eagerly(struct job *job, struct error *err)
{
	for (size_t i = 0; i < job->plan->n_buffers; i++)
		if (may_store_eagerly(job, i) &&
		    !region_copy(output_region(job, i), QUEUE_COMPUTE, FROM_DEVICE,
		                 job->buffers[i].slice, job->plan->buffers[i].to_offset,
		                 &job->buffers[i].is_stored, err))
			return blame(job, i);
	return true;
}

bool buffers_check(struct job *job, struct error *err)
{
	if (job->pack)
		pack_finish_fetch(job->pack);
	return guard_check(&job->guard, &job->outcome.buffer, err);
}

static bool store(struct job *job, size_t index, struct error *err)
{
	struct executor *executor = job->executor;
	struct slice slice = job->buffers[index].slice;
	struct mapped_region *region = output_region(job, index);
	struct host_place place;
	bool is_enqueued = false;

	if (region) {
		place = (struct host_place){NULL, region->fd, job->plan->buffers[index].to_offset};
	} else {
		place = (struct host_place){bytes_reserve(&job->outputs, slice.size), -1, 0};
		bytes_commit(&job->outputs, slice.size);
	}
	if (pack_holds(job->pack, slice))
		return transfer_on_host(FROM_DEVICE, pack_mirror(job->pack, slice.offset),
		                        slice.size, place, err);
	if (region && !region_copy(region, QUEUE_DOWNLOAD, FROM_DEVICE, slice, place.offset,
	                           &is_enqueued, err))
		return false;
	return is_enqueued || !slice.size ||
	       transfer_stream(&executor->transfer, FROM_DEVICE, slice, place, err);
}

bool buffers_store(struct job *job, struct error *err)
{
	if (!check_regions(job, false, err))
		return false;
	for (size_t i = 0; i < job->plan->n_buffers; i++)
		if (output_leaves_device(&job->plan->buffers[i]) && !is_stored_already(job, i) &&
		    !store(job, i, err))
			return blame(job, i);
	return true;
}

static bool export(struct job *job, size_t index, struct error *err)
{
	const struct block *block = job->buffers[index].block;
	struct export_layout layout = {block->slice.memory->size, block->slice.offset};

	bytes_append(&job->outputs, &layout, sizeof(layout));
	return job->plan->buffers[index].is_shared || keep_share(&job->executor->keep, block, err);
}

/* The daemon counts on a descriptor for each read-only one, so a failure is the runner's end. */
bool buffers_keep(struct job *job, struct error *err)
{
	struct executor *executor = job->executor;

	for (size_t i = 0; i < job->plan->n_buffers; i++) {
		const struct plan_buffer *buffer = &job->plan->buffers[i];
		struct placed_buffer *placed = &job->buffers[i];

		if (buffer->is_exported && !export(job, i, err))
			return false;
		if (buffer->is_kept && buffer->is_readonly) {
			if (!keep_share(&executor->keep, placed->block, err))
				return false;
		} else if (buffer->is_kept) {
			keep_add(&executor->keep, job->run.buffers[i].keep, placed->block);
			placed->block = NULL;
		}
	}
	return true;
}

/* Last first, so that each buffer gets the same block when the job is repeated. */
void buffers_release(struct job *job)
{
	struct executor *executor = job->executor;

	keep_drop_backups(&executor->keep, &job->backups);
	for (size_t i = job->plan->n_buffers; i-- > 0;) {
		pool_give(&executor->pool, job->buffers[i].stand_in);
		if (has_own_block(&job->plan->buffers[i]))
			pool_give(&executor->pool, job->buffers[i].block);
		job->buffers[i] = (struct placed_buffer){0};
	}
	job->is_placed = false;
}
