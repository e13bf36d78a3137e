#include "client/gpuctl/progress.h"

#include <unistd.h>

#include "client/gpuctl/show.h"

#define PATIENCE_NS NS_PER_S
#define INTERVAL_NS (190 * NS_PER_MS)
#define CLEAR_LINE "\r\x1b[K"

void progress_start(struct progress *progress)
{
	*progress = (struct progress){.started_at = isatty(STDERR_FILENO) ? monotonic_ns() : 0};
}

bool progress_is_due(struct progress *progress)
{
	uint64_t now = monotonic_ns();

	if (!progress->started_at || now - progress->started_at < PATIENCE_NS ||
	    now - progress->updated_at < INTERVAL_NS)
		return false;
	progress->updated_at = now;
	return true;
}

void progress_show(struct progress *progress, size_t done, size_t count, const char *doing)
{
	unsigned seconds = (monotonic_ns() - progress->started_at) / NS_PER_S;
	char tally[48] = "";

	if (count > 1)
		snprintf(tally, sizeof(tally), "%zu of %zu done; ", done, count);
	fprintf(stderr, CLEAR_LINE "%s%s (%u s)", tally, doing, seconds);
	progress->is_shown = true;
}

void progress_show_job(struct progress *progress, size_t done, size_t count, const cJSON *job)
{
	const char *state = json_text(job, "state");
	struct bytes doing = {0};

	if (!strcmp(state, "compiling"))
		bytes_append_string(&doing, "compiling");
	else if (!strcmp(state, "running"))
		bytes_append_string(&doing, "running");
	else if (json_get_number(job, "ahead") > 0)
		bytes_printf(&doing, "queued, with %.0f ahead", json_get_number(job, "ahead"));
	else
		bytes_append_string(&doing, "queued");
	if (json_get(job, "bytes_to_move"))
		bytes_printf(&doing, ", %s of %s moved",
		             format_bytes(json_get_number(job, "bytes_moved")).text,
		             format_bytes(json_get_number(job, "bytes_to_move")).text);
	progress_show(progress, done, count, doing.data);
	bytes_free(&doing);
}

void progress_clear(struct progress *progress)
{
	if (progress->is_shown)
		fputs(CLEAR_LINE, stderr);
	progress->is_shown = false;
}
