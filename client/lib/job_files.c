#include "client/lib/job_files.h"

#include "client/lib/formats/text.h"
#include "client/lib/jobfile/levels.h"

bool job_files_open(struct gpud_job *job, struct error *err)
{
	locale_t callers = c_locale_enter();

	job->file.arguments = job->arguments;
	job->file.copies_small_files = job->options.flags & GPUD_JOB_COPY_SMALL_FILES;

	bool ok = job_file_resolve(&job->file, err);
	c_locale_leave(callers);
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
	bool ok = (job->file.mipmap ? levels_write : job_file_finish)(
	        &job->file, json_get(reply_edit(job->reply), "result"), err);
	c_locale_leave(callers);
	return ok;
}

void job_files_close(struct gpud_job *job)
{
	transfers_close(&job->transfers);
	job_file_close(&job->file);
}
