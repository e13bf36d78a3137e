#include "client/lib/order.h"

#include <utlist.h>

#define MAX_STAGED_BYTES GIB

enum {
	/* Well below what stops the daemon reading, so that a cancel gets through. */
	MAX_UNDER_WAY = 1024,
	/* A process may have as few as 1024. This also bounds the search for conflicts. */
	MAX_DESCRIPTORS = 128,
	MAX_STAGED_JOBS = 32,
};

static uint64_t staged_bytes(const struct gpud_job *job)
{
	const uint64_t *bytes = job->transfers.segment_bytes;

	return bytes[SEGMENT_HOST] + bytes[SEGMENT_DEVICE];
}

/* A job with its own tree has not been planned yet. */
void order_enter(struct gpud *gpud, struct gpud_job *job)
{
	job->gpud = gpud;
	job->number = job->failure.number = ++gpud->last_job;
	DL_APPEND(gpud->unfinished, job);
	gpud->next_to_send = gpud->next_to_send ?: job;
	job->is_holder = job->uses.may_block || staged_bytes(job) || job->transfers.n_memfds ||
	                 (!job->description && (job->arguments.count || job->options.allocate));
	if (job->is_holder)
		DL_APPEND2(gpud->holders, job, prev_holder, next_holder);
}

void order_leave(struct gpud *gpud, struct gpud_job *job)
{
	if (gpud->next_to_send == job)
		gpud->next_to_send = job->next;
	DL_DELETE(gpud->unfinished, job);
	if (job->is_holder)
		DL_DELETE2(gpud->holders, job, prev_holder, next_holder);
}

#define FOR_EACH_EARLIER_HOLDER(job, earlier)                                                  \
	for ((earlier) = (job)->gpud->holders; (earlier) && (earlier)->number < (job)->number; \
	     (earlier) = (earlier)->next_holder)

/* What a busy job has planned so far is its thread's. */
static bool is_planned(const struct gpud_job *job)
{
	return job->state >= JOB_PLANNED;
}

struct gpud_job *order_before_reading(const struct gpud_job *job)
{
	size_t n_descriptors = 0;
	struct gpud_job *earlier;

	if (!job->is_holder && !job->uses.count)
		return NULL;
	FOR_EACH_EARLIER_HOLDER(job, earlier)
	{
		n_descriptors +=
		        MAX(earlier->uses.n_files +
		                    (is_planned(earlier) ? earlier->transfers.n_memfds : 0),
		            1);
		if (uses_conflict(&earlier->uses, &job->uses))
			return earlier;
	}
	return job->is_holder && n_descriptors >= MAX_DESCRIPTORS ? job->gpud->holders : NULL;
}

struct gpud_job *order_before_staging(const struct gpud_job *job)
{
	struct gpud_job *oldest = NULL;
	struct gpud_job *earlier;
	uint64_t size = 0;
	size_t count = 0;

	if (!staged_bytes(job))
		return NULL;
	FOR_EACH_EARLIER_HOLDER(job, earlier)
	{
		if (!is_planned(earlier) || !staged_bytes(earlier))
			continue;
		oldest = oldest ?: earlier;
		size += staged_bytes(earlier);
		count++;
	}
	return count >= MAX_STAGED_JOBS || size >= MAX_STAGED_BYTES ? oldest : NULL;
}

/* Whoever cancels a job knows that it may write nothing. So its error has to be read before the
 * daemon lets a job use that data. */
struct gpud_job *order_before_sending(const struct gpud_job *job)
{
	const struct gpud *gpud = job->gpud;

	if (gpud->next_to_send != job)
		return gpud->next_to_send;
	if (gpud->n_under_way >= MAX_UNDER_WAY)
		return gpud->unfinished;
	for (struct gpud_job *earlier = gpud->unfinished;
	     gpud->n_cancelling && job->uses.reads_in_place && earlier != job;
	     earlier = earlier->next)
		if (earlier->is_cancelled && earlier->state == JOB_SENT)
			return earlier;
	return NULL;
}

struct gpud_job *order_find_writer(const struct gpud_job *job, const struct use *input)
{
	for (struct gpud_job *earlier = job->gpud->unfinished; earlier != job;
	     earlier = earlier->next)
		for (size_t i = 0; i < earlier->uses.count; i++)
			if (earlier->uses.list[i].access & USE_WRITES &&
			    use_overlaps(&earlier->uses.list[i], input))
				return earlier;
	return NULL;
}
