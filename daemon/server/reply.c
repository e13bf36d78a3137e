#include "daemon/server/reply.h"

#include "daemon/server/job_data.h"
#include "protocol/base64.h"
#include "protocol/json.h"

/* `lead` is the punctuation and the key that come before the value. */
static void print_number(struct bytes *out, const char *lead, uint64_t value)
{
	bytes_append_string(out, lead);
	json_print_unsigned(out, value);
}

static void print_string(struct bytes *out, const char *lead, const char *value)
{
	bytes_append_string(out, lead);
	json_print_string(out, value);
}

static void print_device(struct bytes *out, const struct job *job)
{
	print_string(out, ",\"device\":{\"uuid\":", job->device->uuid);
	print_string(out, ",\"name\":", job->device->views[job->api].name);
	print_string(out, ",\"api\":", api_names[job->api]);
	bytes_append_string(out, "}");
}

static void print_elements(struct bytes *out, const struct buffer_spec *buffer, const char *data)
{
	size_t element_size = dtype_size(buffer->dtype);

	bytes_append_string(out, ",\"data\":[");
	for (size_t at = 0; at < buffer->size; at += element_size) {
		bytes_append(out, ",", at > 0);
		number_print(out, buffer->dtype, data + at);
	}
	bytes_append_string(out, "]");
}

static void print_buffer(struct bytes *out, const struct buffer_spec *buffer, const char *data)
{
	print_string(out, ":{\"dtype\":", dtype_names[buffer->dtype]);
	bytes_append_string(out, ",\"shape\":[");
	for (size_t i = 0; i < buffer->shape.rank; i++)
		print_number(out, i ? "," : "", buffer->shape.sides[i]);
	bytes_append_string(out, "]");
	if (buffer->output == OUTPUT_DATA) {
		print_elements(out, buffer, data);
	} else if (buffer->output == OUTPUT_BASE64) {
		bytes_append_string(out, ",\"base64\":\"");
		base64_encode(out, (struct span){data, buffer->size});
		bytes_append_string(out, "\"");
	} else if (buffer->output == OUTPUT_REGION) {
		print_string(out, ",\"region\":", buffer->to.name);
		print_number(out, ",\"byte_offset\":", buffer->to.offset);
	}
	if (buffer->keep.name)
		print_string(out, ",\"keep\":", buffer->keep.name);
	bytes_append_string(out, "}");
}

static void print_buffers(struct bytes *out, const struct job *job)
{
	const char *data = job->outcome->outputs.data;
	const char *separator = "";

	bytes_append_string(out, ",\"buffers\":{");
	for (size_t i = 0; i < job->spec.n_buffers; i++) {
		const struct buffer_spec *buffer = &job->spec.buffers[i];

		if (buffer->output == OUTPUT_NONE && !buffer->keep.name)
			continue;
		print_string(out, separator, buffer->name);
		print_buffer(out, buffer, data);
		data += output_is_inline(buffer->output) ? buffer->size : 0;
		separator = ",";
	}
	bytes_append_string(out, "}");
}

static void print_steps(struct bytes *out, const struct step_list *list)
{
	bytes_append_string(out, "\"steps\":[");
	for (size_t i = 0; i < list->count; i++) {
		bytes_append_string(out, i ? ",{" : "{");
		if (list->steps[i].kind == STEP_LOOP)
			print_steps(out, &list->steps[i].loop.body);
		bytes_append_string(out, "}");
	}
	bytes_append_string(out, "]");
}

static void print_warnings(struct bytes *out, const struct job *job)
{
	struct bytes log = {0};

	for (size_t i = 0; i < job->n_programs; i++)
		if (*job->programs[i].hold.program->program.log)
			bytes_append_string(&log, job->programs[i].hold.program->program.log);
	print_string(out, ",\"log\":", bytes_string(&log));
	bytes_free(&log);
}

static void print_printed(struct bytes *out, struct span printed)
{
	bytes_append_string(out, ",\"printed\":");
	json_print_text(out, printed.data, printed.size);
}

void reply_print_result(const struct job *job)
{
	struct bytes *out = &job->call->reply;

	call_begin_result(job->call);
	print_number(out, "{\"job\":", job->id);
	print_device(out, job);
	print_buffers(out, job);
	bytes_append_string(out, ",");
	print_steps(out, &job->spec.steps);
	print_printed(out, job->outcome->printed);
	print_warnings(out, job);
	print_number(out, ",\"phases_us\":{\"compile\":",
	             (job->compiled_at - job->placed_at) / NS_PER_US);
	print_number(out, ",\"queue\":", (job->started_at - job->queued_at) / NS_PER_US);
	print_number(out, ",\"run\":", job->outcome->run_ns / NS_PER_US);
	bytes_append_string(out, "}}");
}

void reply_print_failure(const struct job *job, const struct error *err, const char *log,
                         struct span printed)
{
	struct bytes *out = &job->call->reply;

	call_begin_error(job->call, err);
	print_number(out, ",\"job\":", job->id);
	if (job->device)
		print_device(out, job);
	job_data_print_lost(job, out);
	if (*log)
		print_string(out, ",\"log\":", log);
	if (printed.size)
		print_printed(out, printed);
}
