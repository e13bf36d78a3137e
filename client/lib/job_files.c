#include "client/lib/job_files.h"

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "client/formats/text.h"
#include "client/jobfile/levels.h"
#include "client/lib/memfd.h"
#include "protocol/stamp.h"

#define MAX_COPIED_BYTES MIB

static bool copy_if_small(struct job_file *file, struct data_file *data, struct error *err)
{
	cJSON *buffer = json_get(json_get(file->json, "buffers"), data->buffer);
	struct stamp stamp = stamp_of_file(data->array.fd);

	if (data->is_output || !json_get(buffer, "stamp") || stamp.size > MAX_COPIED_BYTES)
		return true;

	int copy = memfd_make("gpud-input", 0, false, err);
	if (copy < 0)
		return false;

	bool ok = sendfile(copy, data->array.fd, &(off_t){0}, stamp.size) == (ssize_t)stamp.size &&
	          stamp_matches(data->stamp, stamp_of_file(data->array.fd));
	close(data->array.fd);
	data->array.fd = copy;
	cJSON_DeleteItemFromObjectCaseSensitive(buffer, "stamp");
	return ok || error_set(err, ERR_INVALID, "%s: the file was changed while it was read",
	                       data->path);
}

bool job_files_open(struct gpud_job *job, struct error *err)
{
	struct message_parts parts = job_parts(job);
	locale_t callers = c_locale_enter();

	message_spell_out(&parts, job->file.json);

	bool ok = job_file_resolve(&job->file, err);
	c_locale_leave(callers);
	for (struct data_file *data = job->file.files;
	     ok && data && job->options.flags & GPUD_JOB_COPY_SMALL_FILES; data = data->next)
		ok = copy_if_small(&job->file, data, err) ||
		     error_locate(err, "buffers.%s.file", data->buffer);
	return ok;
}

static void for_each_region(struct gpud_job *job,
                            void (*visit)(struct gpud_job *job, const char *region, int fd))
{
	struct message_parts parts = job_parts(job);

	for (const struct data_file *data = job->file.files; data; data = data->next)
		visit(job, data->region, data->array.fd);
	for (size_t i = 0; job->transfers.n_memfds && i < job->transfers.count; i++)
		if (job->transfers.list[i].fd >= 0)
			visit(job, message_memfd_region(&parts, &job->transfers.list[i]),
			      job->transfers.list[i].fd);
}

static void attach(struct gpud_job *job, const char *region, int fd)
{
	struct connection *connection = &job->gpud->connection;
	struct question *question = &job->attachments[job->n_attachments++];
	struct error err;

	if (connection_pass(connection, fd, &err))
		connection_ask(connection, question, "attach", connection_params("region", region));
	else
		question->reply = reply_refuse(&err);
}

static void detach(struct gpud_job *job, const char *region, UNUSED int fd)
{
	connection_tell(&job->gpud->connection, "detach", connection_params("region", region));
}

void job_files_attach(struct gpud_job *job)
{
	size_t count = job->transfers.n_memfds;

	for (const struct data_file *data = job->file.files; data; data = data->next)
		count++;
	job->attachments = ARENA_NEW(&job->file.arena, struct question, count);
	for_each_region(job, attach);
}

void job_files_detach(struct gpud_job *job)
{
	for_each_region(job, detach);
	for (struct data_file *data = job->file.files; data; data = data->next)
		if (!data->is_output)
			array_close(&data->array);
}

struct gpud_reply *job_files_explain(struct gpud_job *job, struct gpud_reply *reply)
{
	for (size_t i = job->n_attachments; i--;) {
		struct question *question = &job->attachments[i];

		if (reply->has_failed && question->reply && question->reply->has_failed) {
			struct gpud_reply *cause = question->reply;

			cause->id = reply->id;
			cause->error = reply->error;
			question->reply = reply;
			reply = cause;
		}
		connection_forget(&job->gpud->connection, question);
	}
	return reply;
}

bool job_files_finish(struct gpud_job *job, struct error *err)
{
	if (!job->file.files)
		return true;

	locale_t callers = c_locale_enter();
	bool ok = (job->file.mipmap ? levels_write : job_file_finish)(&job->file, json_get(reply_edit(job->reply), "result"), err);
	c_locale_leave(callers);
	return ok;
}

void job_files_close(struct gpud_job *job)
{
	transfers_close(&job->transfers);
	job_file_close(&job->file);
}
