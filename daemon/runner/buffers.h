/* A job's buffers on the device: where they lie, what they start with, and their way back. Small
 * ones lie in the job's pack, and each of the others in a block of its own. An error that is about
 * one buffer names it in the job's outcome. Call these in order, and buffers_release() in any case.
 */
#pragma once

#include "daemon/runner/job.h"

/* Pins all of regions that its blocks need. Returns false if some would have to be streamed. */
bool buffers_pin(const struct job *job);
/* Whether a buffer with a block of its own comes from a region, or goes to one. */
bool buffers_have_uploads(const struct job *job);
bool buffers_have_downloads(const struct job *job);
/* Whether an output might go through our own hands, and not by DMA or through the pack. */
bool buffers_stream_outputs(const struct job *job);
/* Whether running the job a second time, from any point before its end, gives the same result. */
bool buffers_allow_repeat(const struct job *job);

/* Takes the blocks. If it is not `patient` and memory is short, it fails with nothing taken. */
bool buffers_place(struct job *job, bool is_patient, struct error *err);
/* Optional: enqueues the uploads from pinned regions on the upload queue. */
bool buffers_prefetch(struct job *job, struct error *err);
/* Gives each buffer its contents, those in the pack only as far as the mirror. */
bool buffers_load(struct job *job, struct error *err);
/* After the steps: enqueues the copies of those outputs that need not wait for the check. */
bool buffers_store_eagerly(struct job *job, struct error *err);
/* Once the zones have been fetched: fails if a kernel wrote outside a guarded buffer. */
bool buffers_check(struct job *job, struct error *err);
/* Writes the outputs to regions, and appends the inline ones. What goes by DMA is only enqueued,
 * on the download queue. */
bool buffers_store(struct job *job, struct error *err);
/* After success: hands over those that are kept or exported. */
bool buffers_keep(struct job *job, struct error *err);
/* The device must be done with them. */
void buffers_release(struct job *job);
