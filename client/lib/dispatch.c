#include "client/lib/dispatch.h"

#include "client/lib/job_files.h"

/* What the daemon keeps for a prepared job, at a guess. */
#define PREPARED_BYTES (16 * KIB)

/* A job that reads only its own data cannot be stale, whatever has failed. */
static uint64_t errors_read(const struct gpud_job *job)
{
	return job->uses.reads_in_place ? connection_errors_read(&job->gpud->connection)
	                                : ALL_ERRORS;
}

static struct span make_key(struct gpud *gpud, enum entry_kind kind, uint64_t number)
{
	bytes_clear(&gpud->key);
	bytes_append(&gpud->key, &(char){kind}, 1);
	bytes_append(&gpud->key, &number, sizeof(number));
	return bytes_span(&gpud->key);
}

static void make_handle(struct gpud *gpud, struct entry *entry, const char *method, cJSON *params)
{
	cJSON_AddStringToObject(params, "name", entry->name);
	connection_ask(&gpud->connection, &entry->question, method, params);
}

static const struct entry *hold(struct gpud *gpud, const struct gpud_code *code)
{
	struct span key = make_key(gpud, ENTRY_CODE, code->number);
	struct entry *entry = cache_find(&gpud->cache, key);

	if (!entry) {
		entry = cache_add(&gpud->cache, key, code->number, code->size);
		make_handle(gpud, entry, "hold", code_refer_to_text(code));
	}
	return entry;
}

static struct span identify(struct gpud_job *job)
{
	struct message_parts parts = job_parts(job);

	make_key(job->gpud, ENTRY_JOB, job->description->number);
	message_identify(&parts, &job->gpud->key);
	return bytes_span(&job->gpud->key);
}

/* If a `hold` fails, so does this. */
static const struct entry *prepare(struct gpud_job *job)
{
	struct message_parts parts = job_parts(job);
	const char **handles = ARENA_NEW(parts.arena, const char *, job->arguments.count);
	cJSON *json = cJSON_Duplicate(job->description->json, true);
	cJSON *params = cJSON_CreateObject();
	uint64_t code = 0;

	for (size_t i = 0; i < job->arguments.count; i++) {
		const struct job_arg *argument = &job->arguments.list[i];

		if (argument->kind != ARG_CODE)
			continue;
		handles[i] = arena_string(parts.arena, hold(job->gpud, argument->code)->name);
		code = argument->code->number;
	}
	message_fill_in(&parts, json, handles);
	cJSON_AddItemToObject(params, "job", json);

	struct entry *entry =
	        cache_add(&job->gpud->cache, identify(job), code, PREPARED_BYTES + job->text.size);
	make_handle(job->gpud, entry, "prepare", params);
	return entry;
}

enum dispatch dispatch_prepare(struct gpud_job *job)
{
	const struct description *description = job->description;
	struct message_parts parts = job_parts(job);
	struct gpud *gpud = job->gpud;

	bytes_clear(&gpud->frame);
	if (!description || !description->is_sound || !description->has_vars ||
	    !job->transfers.are_measured || gpud->connection.has_failed)
		return DISPATCH_READY;

	const struct gpud_reply *reply = connection_open_channel(&gpud->connection)->reply;
	if (!reply || reply->has_failed)
		return reply ? DISPATCH_READY : DISPATCH_AWAITS_REPLY;

	const struct entry *entry = cache_find(&gpud->cache, identify(job)) ?: prepare(job);
	reply = entry->question.reply;
	if (!reply || reply->has_failed)
		return reply ? DISPATCH_READY : DISPATCH_AWAITS_REPLY;

	connection_begin_frame(&gpud->connection, &gpud->frame, entry->name, errors_read(job));
	message_put_values(&parts, &gpud->frame);
	if (gpud->frame.size > RING_SIZE / 2)
		bytes_clear(&gpud->frame);
	return !gpud->frame.size || channel_has_room(&gpud->connection.channel, gpud->frame.size)
	               ? DISPATCH_READY
	               : DISPATCH_AWAITS_ROOM;
}

static cJSON *copy_whole(struct gpud_job *job)
{
	struct message_parts parts = job_parts(job);
	cJSON *json = cJSON_Duplicate(job_json(job), true);

	message_fill_in(&parts, json, NULL);
	return json;
}

uint64_t dispatch_send(struct gpud_job *job, struct receiver receiver)
{
	struct message_parts parts = job_parts(job);
	struct gpud *gpud = job->gpud;

	if (gpud->frame.size)
		return connection_send_frame(&gpud->connection, bytes_span(&gpud->frame), receiver);

	cJSON *copy = job->description ? copy_whole(job) : NULL;
	if (!copy)
		message_fill_in(&parts, job->file.json, NULL);
	gpud->has_unchecked = true;
	job_files_attach(job);

	uint64_t id = connection_send(&gpud->connection,
	                              &(struct request){"submit", copy ?: job->file.json,
	                                                errors_read(job), .receiver = receiver});
	job_files_detach(job);
	cJSON_Delete(copy);
	return id;
}

void dispatch_check(struct gpud_job *job)
{
	connection_ask(&job->gpud->connection, &job->check, "check", copy_whole(job));
}
